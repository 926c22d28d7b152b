"""A process together with the steps that led to it. Scenarios share their beginnings."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging_tool.base.steps import Import, Mode, Step
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Failure, LoadedObject
from packaging_tool.model.loader.process import Process
from packaging_tool.model.python.events import Certainty, Uncertainty, certainty_of
from packaging_tool.model.python.replay import PythonState, Setting
from packaging_tool.model.python.source.modules import top_of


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

    def __str__(self) -> str:
        if self.mode is not None:
            by = f" by {self.root}" if self.root else ""
            return f"loaded {self.mode}{by}" + (f" ({self.site})" if self.site else "")
        if self.root:
            return f"needed by {self.root}"
        return "the program" if self.site else "loaded with Python"


class Refused(NamedTuple):
    """A load that fails in a scenario."""

    failure: Failure
    loaded: LoadedObject
    site: str = ""  # the line of Python that asked for it
    is_caught: bool = False  # at first sight
    is_import: bool = False
    follows_an_outsider: bool = False  # whose import or load may have brought a library


class Rank(NamedTuple):
    """Sorts the surest and shortest scenarios first."""

    certainty: Certainty
    length: int
    is_roundabout: bool  # it loads a file without importing the file's own package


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
    is_recorded: bool = False
    refused: list[Refused] = field(default_factory=list)  # by the last action
    guess: str = ""  # a line whose unknown file was taken to be any of its package's
    has_ended: bool = False  # with a failed load that nothing caught

    def __str__(self) -> str:
        return self.told()

    def told(self, *files: Binary) -> str:
        """Its steps as a message quotes them."""
        return "`" + ("; ".join(map(str, self.steps(*files))) or "python") + "`"

    def steps(self, *files: Binary) -> list[Step]:
        """Its steps. A recorded run has hundreds, so only those that load `files` are given."""
        actions = self.actions
        if self.is_recorded:
            roots = {self.how_loaded(file).root or file for file in files if self.has([file])}
            involved = {action.step: action for action in actions if action.file in roots}
            actions = tuple(involved.values()) or actions[:1]
        steps = [step for step, _ in itertools.groupby(action.step for action in actions)]
        kept = [step for step, later in itertools.pairwise(steps) if not _implies(later, step)]
        return kept + steps[-1:]

    @property
    def certainty(self) -> Certainty:
        return certainty_of(self.uncertainty)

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
    def rank(self) -> Rank:
        packages = {top_of(action.key) for action in self.actions}
        is_roundabout = any(top_of(file.location) not in packages for file in self.opened)
        if self.parent:
            is_roundabout |= self.parent.rank.is_roundabout
        return Rank(self.certainty, len(self.actions), is_roundabout)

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
        if file is self.program:
            return Loading(None, None, file.name)
        process = self.process
        root, is_global = process.objects[file].root, file in process.global_scope
        if root is self.program:
            return Loading(None, root)
        since_its_load = itertools.dropwhile(lambda pair: pair[0] is not root, self.openings)
        for opened, (setting, site) in since_its_load:
            if opened not in process.objects or bool(setting.mode & Mode.GLOBAL) != is_global:
                continue
            if opened is root or (is_global and file in process.dependencies(opened)):
                other = None if opened is file else opened
                return Loading(setting.mode, other, setting.site if setting.mode else site)
        return Loading(None, self.program)

    def since(self, earlier: "Scenario") -> list["Scenario"]:
        """The scenarios that lead from `earlier` to this one, which is the last of them."""
        return [*self.parent.since(earlier), self] if self.parent and self is not earlier else []


def _implies(step: Step, earlier: Step) -> bool:
    if isinstance(step, Import) and isinstance(earlier, Import):
        return step.module.startswith(f"{earlier.module}.")
    return False
