"""Take steps in a modelled process. Each step from each scenario is taken once."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import InputError
from ..inputs.environments import Environment
from ..inputs.model import Binary, real_path
from ..inputs.prefixes import python_of
from ..libraries.system import C_LIBRARY, is_system_library, system_library
from ..loader.binding import Binder
from ..loader.process import Process
from ..loader.search import Search
from ..plan.events import Certainty, least_likely
from ..plan.modules import top_of
from ..plan.plan import Plan
from ..plan.replay import PlannedLoad, PythonState, Replay, Setting
from ..steps import Import, Load, Mode, Run, Step
from ..tracing import span
from .scenario import Action, Opening, Scenario


class Simulator:
    """Loads files as one installation's Python code, or a program, would."""

    def __init__(
        self,
        environment: Environment,
        plan: Plan,
        binder: Binder | None = None,
        followed: frozenset[str] | None = frozenset(),
    ) -> None:
        """All imports are followed in the `followed` packages; with None, in every package."""
        self.environment, self.plan, self.followed = environment, plan, followed
        self.binder = binder or Binder(environment.uses_musl)
        sites = (python_of(item.import_root) for item in environment.inputs if item.import_root)
        self.search = Search(environment, next((python[0] for python in sites if python), None))
        self._next: dict[tuple[Scenario, Action], tuple[Scenario, set[Certainty]]] = {}

    def following(self, packages: frozenset[str] | None) -> "Simulator":
        return Simulator(self.environment, self.plan, self.binder, packages)

    def on(self, environment: Environment) -> "Simulator":
        """For a "what if?" in which some files have other symbols."""
        return Simulator(environment, self.plan, self.binder, self.followed)

    @functools.cached_property
    def start(self) -> Scenario:
        """A Python that has imported nothing."""
        process = Process(self.search.find, self.binder)
        process.open(system_library(C_LIBRARY), Mode.GLOBAL)
        return Scenario(process, PythonState())

    def start_up(self, assumes: Certainty = Certainty.SURE) -> list[Action]:
        """What Python runs before the user's first line."""
        keys = self.plan.index.startup_files
        return [Action(Import("site"), key, assumes=assumes) for key in keys]

    def resolve(self, step: Step) -> list[Action] | None:
        """None if this installation does not have what the step names."""
        if isinstance(step, Import):
            key = self.plan.index.find_anywhere(step.module)
            return self.import_actions(key) if key else None
        file = self.find_file(step.file)
        if not file:
            return None
        if isinstance(step, Run) and not file.elf.is_program:
            raise InputError(f"{step.file}: is not a program")
        if isinstance(step, Run) or file.elf.is_program:
            return [Action(Run(file.name), "", file)]
        return [Action(Load(file.name, step.mode), "", file, Mode[step.mode.upper()])]

    def find_file(self, name: str) -> Binary | None:
        files, real = self.environment.binaries, real_path(Path(name))
        found = (
            [file for file in files if file.name == name]
            or [file for at, file in self.environment.files.items() if at == name]
            or [file for file in files if file.path and real_path(file.path) == real]
            or [file for file in files if f"/{file.name}".endswith(f"/{name}")]
        )
        if len({file.name for file in found}) > 1:
            raise InputError(f"{name}: could be {found[0].name} or {found[1].name}")
        return found[0] if found else None

    def import_actions(self, key: str) -> list[Action]:
        index = self.plan.index
        return [Action(Import(index.name(one)), one) for one in index.lineage(key)]

    def follow(
        self,
        scenario: Scenario,
        actions: Iterable[Action],
        on_step: Callable[[Scenario], object] | None = None,
    ) -> Scenario:
        for action in actions:
            scenario = self._step(scenario, action)[0]
            if on_step:
                on_step(scenario)
        return scenario

    def _step(self, before: Scenario, action: Action) -> tuple[Scenario, set[Certainty]]:
        """Also returns how unlikely the things are that the action was taken not to do."""
        if (before, action) not in self._next:
            surer = None
            if action.assumes:
                surer = self._step(before, action._replace(assumes=Certainty(action.assumes - 1)))
            if surer and action.assumes not in surer[1]:
                result = surer
            else:
                result = self._perform(before, action)
            if surer and _effect(result[0]) == _effect(surer[0]):
                result = surer[0], result[1]
            self._next[before, action] = result
        return self._next[before, action]

    def _perform(self, before: Scenario, action: Action) -> tuple[Scenario, set[Certainty]]:
        if action.file and action.file.elf.is_program:
            process = Process(self.search.find, self.binder)
            fresh = process.open(action.file, Mode.GLOBAL | Mode.LAZY)
            return Scenario(process, None, (action,), None, fresh, program=action.file), set()
        python, passed_over = before.python and before.python.copy(), set[Certainty]()
        if action.file:
            setting = Setting(action.mode, is_lazy=not python)  # as programs open their plugins
            loads = [PlannedLoad(action.file.location, False, setting, "")]
        elif python:
            python.assumes = action.assumes
            replay = Replay(self.plan, python, self._follows, is_stated=self.followed is None)
            with span("plan", module=action.key):
                loads = list(replay.loads(action.key, action.with_parents))
            passed_over = replay.passed_over
        else:
            raise InputError(f"`{action.step}` cannot follow `{before.actions[0].step}`")
        is_same = not python or not before.python or python.setting == before.python.setting
        if not loads and is_same:
            return before, passed_over
        actions = (*before.actions, action)
        scenario = Scenario(before.process.fork(), python, actions, before, program=before.program)
        for load in loads:
            self._open(scenario, load, action.file)
        if not scenario.opened and is_same:
            return before, passed_over
        settings = [opening.setting for opening in scenario.opened.values()]
        settings += [python.setting] if python else []
        # What a global load hangs on tells most.
        settings.sort(key=lambda setting: not setting.mode)
        conditions = [condition for setting in settings for condition in setting.conditions[::-1]]
        scenario.uncertainty = least_likely([before.uncertainty, *conditions, action.uncertainty])
        return scenario, passed_over

    def _follows(self, key: str) -> bool:
        return self.followed is None or top_of(key) in self.followed

    def _open(self, scenario: Scenario, load: PlannedLoad, file: Binary | None) -> None:
        process, (target, by_name, setting, site) = scenario.process, load
        if not by_name:
            file = file or self.environment.files[target]
        elif is_system_library(target, self.environment.uses_musl):
            file = process.named(target) or system_library(target)
        else:
            file = process.named(target)
        if not file and scenario.python:
            scenario.python.outsider = scenario.python.outsider or target
        if file and not file.elf.is_program:
            known = len(process.global_scope)
            fresh = process.open(file, setting.mode | (Mode.LAZY if setting.is_lazy else 0))
            if fresh or len(process.global_scope) > known:
                scenario.fresh += fresh
                scenario.opened[file] = Opening(setting, site)


def _effect(scenario: Scenario) -> tuple[object, ...]:
    process, python = scenario.process, scenario.python
    return list(process.objects), list(process.global_scope), python and python.setting.mode
