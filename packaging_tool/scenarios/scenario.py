"""A process together with the steps that led to it. Scenarios share their beginnings."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..inputs.model import Binary
from ..loader.process import LoadedObject, Process
from ..plan.events import Certainty, Uncertainty, certainty_of
from ..plan.modules import top_of
from ..plan.replay import PythonState, Setting
from ..steps import Import, Mode, Step


class Action(NamedTuple):
    """A step, resolved against the inputs."""

    step: Step
    key: str = ""  # of the module to import
    file: Binary | None = None  # to open or run
    mode: Mode = Mode.LOCAL
    assumes: Certainty = Certainty.SURE  # how unlikely a thing the import is taken to do
    uncertainty: Uncertainty | None = None  # about whether anything takes this step
    with_parents: bool = True  # False where a parent package may import the module midway


class Opening(NamedTuple):
    """One `dlopen` that changed the process."""

    setting: Setting
    site: str  # the line of Python that asked for it; empty for a step of its own


class Loading(NamedTuple):
    """How a file came into a process."""

    mode: Mode | None  # None if it came with the program
    root: Binary | None  # the file that was opened or run, if that is another
    site: str = ""


@dataclass(eq=False)
class Scenario:
    """One process that the inputs can give rise to."""

    process: Process
    python: PythonState | None  # None in a program, and in a recorded run
    actions: tuple[Action, ...] = ()
    parent: "Scenario | None" = None
    fresh: list[LoadedObject] = field(default_factory=list)  # loaded by the last action
    opened: dict[Binary, Opening] = field(default_factory=dict)  # likewise
    uncertainty: Uncertainty | None = None  # why the inputs' own code may never get here
    program: Binary | None = None

    @property
    def steps(self) -> list[Step]:
        """The steps, without imports of packages that the next step imports anyway."""
        steps = [step for step, _ in itertools.groupby(action.step for action in self.actions)]
        kept = [one for one, following in itertools.pairwise(steps) if not _implies(following, one)]
        return kept + steps[-1:]

    @property
    def made_global(self) -> list[Binary]:
        """The files that the last action added to the global scope of a running process."""
        if not self.parent:
            return []
        known = len(self.parent.process.global_scope)
        return list(itertools.islice(self.process.global_scope, known, None))

    @property
    def leaks_flags(self) -> bool:
        """Whether the last import returned with changed `dlopen` flags."""
        if not self.parent or not self.python or not self.parent.python:
            return False
        return self.python.setting.mode not in (Mode.LOCAL, self.parent.python.setting.mode)

    @functools.cached_property
    def sort_key(self) -> tuple[Certainty, int, bool]:
        """The surest and shortest first, then those that import a file's own package."""
        packages = {top_of(action.key) for action in self.actions}
        is_roundabout = any(top_of(file.location) not in packages for file in self.opened)
        if self.parent:
            is_roundabout |= self.parent.sort_key[2]
        return certainty_of(self.uncertainty), len(self.actions), is_roundabout

    def has(self, files: Iterable[Binary]) -> bool:
        return all(file in self.process.objects for file in files)

    def in_load_order(self, files: Iterable[Binary]) -> list[Binary]:
        wanted = set(files)
        return [file for file in self.process.objects if file in wanted]

    @property
    def openings(self) -> list[tuple[Binary, Opening]]:
        """Every `dlopen` so far, oldest first."""
        history: list[tuple[Binary, Opening]] = []
        scenario: Scenario | None = self
        while scenario:
            history += reversed(scenario.opened.items())
            scenario = scenario.parent
        return history[::-1]

    def how_loaded(self, file: Binary) -> Loading:
        process = self.process
        root, is_global = process.objects[file].root, file in process.global_scope
        for opened, (setting, site) in self.openings if root is not self.program else ():
            if opened not in process.objects or bool(setting.mode & Mode.GLOBAL) != is_global:
                continue
            if opened is root or (is_global and file in process.dependencies(opened)):
                other = None if opened is file else opened
                return Loading(setting.mode, other, setting.site if setting.mode else site)
        if file is self.program:
            return Loading(None, None, file.name)
        return Loading(None, self.program)


def _implies(step: Step, earlier: Step) -> bool:
    if isinstance(step, Import) and isinstance(earlier, Import):
        return step.module.startswith(f"{earlier.module}.")
    return False
