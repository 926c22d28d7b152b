"""What to audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.analysis.problem import Observation, Problem
from packaging_tool.base.steps import Import, Load
from packaging_tool.inputs.model import Progress
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.reader import Paths


@dataclass(eq=False, kw_only=True)
class Request:
    """What to audit, and how."""

    paths: Paths = ()
    sequence: Sequence[Import | Load] = ()
    require: Sequence[str] = ()
    neighbours: Paths = ()
    packages: Sequence[str] = ()
    requirements: Sequence[Path] = ()
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    with_packages: Sequence[str] = ()
    with_dependencies: bool = False
    against: Sequence[Path] = ()
    against_packages: Sequence[str] = ()
    index: Index | None = None
    systems: Sequence[Path] = ()
    program: Path | None = None  # in which the sequence starts, if not in Python
    build_folders: Sequence[Path] = ()
    progress: Progress | None = None
    observe: Callable[[Problem], Observation] | None = None

    @property
    def fetches(self) -> bool:
        by_name = self.packages, self.requirements, self.with_packages, self.against_packages
        return self.with_dependencies or any((*by_name, self.extras, self.groups))
