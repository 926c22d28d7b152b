"""A process together with the steps that led to it. Scenarios share their beginnings."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..inputs.model import Binary
from ..plan.modules import top_of
from ..plan.replay import PythonState, Setting
from ..plan.steps import Import, Mode, Step
from .process import Link, Process


class Action(NamedTuple):
    """A step, resolved against the inputs."""

    step: Step
    key: str = ""  # of the module to import
    file: Binary | None = None  # to open or run
    mode: Mode = Mode.LOCAL


@dataclass(eq=False)
class Scenario:
    process: Process
    python: PythonState | None  # None in a program
    actions: tuple[Action, ...] = ()
    parent: "Scenario | None" = None
    fresh: list[Link] = field(default_factory=list)  # loaded by the last action
    opened: dict[Binary, tuple[Setting, str]] = field(default_factory=dict)  # likewise, and where
    doubt: str = ""  # why the inputs' own code may never get here

    @property
    def steps(self) -> list[Step]:
        """The steps, without imports of packages that the next step imports anyway."""
        steps = [action.step for action in self.actions]
        return [
            step
            for step, following in zip(steps, [*steps[1:], None], strict=False)
            if not (
                isinstance(step, Import)
                and isinstance(following, Import)
                and following.module.startswith(f"{step.module}.")
            )
        ]

    @property
    def widens_scope(self) -> bool:
        """Whether the last action changes how later ones bind."""
        if not self.parent or not self.python or not self.parent.python:
            return False
        grew = len(self.process.global_scope) > len(self.parent.process.global_scope)
        return grew or self.python.setting.mode != self.parent.python.setting.mode

    @functools.cached_property
    def effort(self) -> tuple[bool, int, bool]:
        """Sorts the surest and shortest first, then those that import a file's own package."""
        packages = {top_of(action.key) for action in self.actions}
        is_roundabout = any(top_of(file.location) not in packages for file in self.opened)
        if self.parent:
            is_roundabout |= self.parent.effort[2]
        return bool(self.doubt), len(self.actions), is_roundabout

    def has(self, files: Iterable[Binary]) -> bool:
        return all(file in self.process.links for file in files)

    def in_load_order(self, files: Iterable[Binary]) -> list[Binary]:
        wanted = set(files)
        return [file for file in self.process.links if file in wanted]

    def how_loaded(self, file: Binary) -> str:
        """For example `loaded RTLD_GLOBAL (pkg/__init__.py:2)`."""
        root = self.process.links[file].root
        if self.python is None:
            return "the program" if file is root else f"needed by {root.name}"
        history: list[tuple[Binary, Setting, str]] = []
        scenario: Scenario | None = self
        while scenario:
            history[:0] = [(opened, *how) for opened, how in scenario.opened.items()]
            scenario = scenario.parent
        for opened, setting, site in history:
            is_global = bool(setting.mode & Mode.GLOBAL)
            if is_global == (file in self.process.global_scope) and (
                file in self.process.dependencies(opened) if is_global else opened is root
            ):
                site = setting.site if setting.mode else site
                text = f"loaded {setting.mode}" + ("" if opened is file else f" by {opened.name}")
                return f"{text} ({site})" if site else text
        return "loaded with Python"
