"""One recorded program, as `run` knows it."""

from typing import NamedTuple

from packaging_tool.inputs.model import Binary
from packaging_tool.model.scenarios.recorded import Recording

from .log import Recorded
from .scripts import Script


class Program(NamedTuple):
    """One recorded program, with its files."""

    log: Recorded
    recording: Recording
    files: dict[str, Binary | None]
    status: int | None  # known only of the command itself
    may_have_failed: bool
    script: Script

    @property
    def initialising(self) -> Binary | None:
        names = [name for name in self.log.initialising if name]
        return self.files.get(names[-1]) if names else None
