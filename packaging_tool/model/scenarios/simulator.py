"""Take steps in a modelled process. Each step from each scenario is taken once."""

import functools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from packaging_tool.base.errors import InputError
from packaging_tool.base.steps import Import, Load, Mode, Run, Step
from packaging_tool.base.tracing import span
from packaging_tool.elf.file import ABSENT, unreadable_elf
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary, real_path
from packaging_tool.known.system import C_LIBRARY, is_system_library, system_library
from packaging_tool.model.loader.binding import Binder
from packaging_tool.model.loader.defects import objection_to
from packaging_tool.model.loader.process import Process
from packaging_tool.model.loader.search import Search
from packaging_tool.model.python.events import Certainty, least_likely
from packaging_tool.model.python.plan import Plan
from packaging_tool.model.python.replay import PlannedLoad, PythonState, Replay, Setting
from packaging_tool.model.python.source.modules import top_of

from .abi_breaks import abi_failures
from .failures import ends_the_load, refusals_among, with_its_doubt
from .scenario import Action, Opening, Refused, Scenario


class Following(NamedTuple):
    """Which imports are parsed, besides those of the modules that call the loader."""

    packages: frozenset[str] | None = frozenset()  # None for all of them
    # Once a package's files among these are loaded, and global where the value is True, its other
    # imports can no longer change how they bind. So it is followed only up to there.
    until: Mapping[Binary, bool] = MappingProxyType({})

    def includes(self, key: str, process: Process) -> bool:
        package = top_of(key)
        if self.packages is None:
            return True
        if package not in self.packages:
            return False
        awaited = [
            file for file in self.until if top_of(file.location).partition(".")[0] == package
        ]
        return not awaited or not all(
            file in (process.global_scope if self.until[file] else process.objects)
            for file in awaited
        )


NO_IMPORTS, ALL_IMPORTS = Following(), Following(None)


class Simulator:
    """Loads files as one installation's Python code, or a program, would."""

    def __init__(
        self,
        environment: Environment,
        plan: Plan,
        binder: Binder | None = None,
        followed: Following = NO_IMPORTS,
    ) -> None:
        self.environment, self.plan, self.followed = environment, plan, followed
        self.binder = binder or Binder(environment)
        self.search = Search(environment)
        self._absent = functools.cache(self._absent_file)
        self._next: dict[tuple[Scenario, Action], tuple[Scenario, set[Certainty]]] = {}

    def following(self, followed: Following) -> "Simulator":
        return Simulator(self.environment, self.plan, self.binder, followed)

    def on(self, environment: Environment) -> "Simulator":
        """For a "what if?" in which some files have other symbols."""
        return Simulator(environment, self.plan, self.binder, self.followed)

    @functools.cached_property
    def start(self) -> Scenario:
        """A Python that has imported nothing."""
        process = Process(self.search.find, self.search, self.binder)
        process.open(system_library(C_LIBRARY), Mode.GLOBAL, self.search.loaded_with_python)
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
        return [Action(Import(index.name(module)), module) for module in index.lineage(key)]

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
        if before.has_ended:
            return before, set()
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
            process = Process(self.search.find, self.search, self.binder)
            fresh = process.open(action.file, Mode.GLOBAL | Mode.LAZY)
            started = Scenario(process, None, (action,), None, fresh, program=action.file)
            started.refused += refusals_among(fresh)
            return started, set()
        process, python = before.process.fork(), before.python and before.python.copy()
        scenario = Scenario(
            process,
            python,
            (*before.actions, action),
            before,
            program=before.program,
            guess=before.guess,
        )
        passed_over: set[Certainty] = set()
        if action.file:
            setting = Setting(action.mode, is_lazy=not python)  # as programs open their plugins
            self._open(scenario, PlannedLoad(action.file.location, False, setting, ""), action)
        elif python:
            python.assumes = action.assumes
            follows = partial(self.followed.includes, process=process)
            replay = Replay(self.plan, python, follows, is_stated=self.followed is ALL_IMPORTS)
            with span("plan", module=action.key):
                for load in replay.loads(action.key, action.with_parents):
                    if not self._open(scenario, load, action):
                        replay.fail(load)
            passed_over = replay.passed_over
        else:
            raise InputError(f"`{action.step}` cannot follow `{before.actions[0].step}`")
        has_new_flags = python and before.python and python.setting != before.python.setting
        if not scenario.opened and not scenario.refused and not has_new_flags:
            return before, passed_over
        settings = [opening.setting for opening in scenario.opened.values()]
        settings += [python.setting] if python else []
        # What a global load hangs on tells most.
        settings.sort(key=lambda setting: not setting.mode)
        conditions = [condition for setting in settings for condition in setting.conditions[::-1]]
        scenario.uncertainty = least_likely([before.uncertainty, *conditions, action.uncertainty])
        return scenario, passed_over

    def _open(self, scenario: Scenario, load: PlannedLoad, action: Action) -> bool:
        """False if the load surely fails, and so leaves nothing in the process."""
        process, setting = scenario.process, load.setting
        file = action.file or self._target(scenario, load)
        if not file or (file.elf.is_program and not self._is_refused(file)):
            return True
        file = process.loaded_for(file)
        known = list(process.global_scope) if setting.mode & Mode.GLOBAL else None
        fresh = process.open(file, setting.mode | (Mode.LAZY if setting.is_lazy else 0))
        attempts = refusals_among(fresh, process.objects.get(file) if load.is_import else None)
        if scenario.python:
            for loaded in fresh:
                failures = abi_failures(loaded.file, self.environment)
                attempts += [Refused(failure, loaded) for failure in failures]
        asked = (
            attempt._replace(site=load.site, is_caught=load.is_caught, is_import=load.is_import)
            for attempt in attempts
        )
        refused = [with_its_doubt(attempt, scenario, self.environment) for attempt in asked]
        scenario.refused += refused
        is_sure = not setting.conditions and not action.uncertainty
        if is_sure and any(
            ends_the_load(attempt, self.followed is not NO_IMPORTS) for attempt in refused
        ):
            process.unload([loaded.file for loaded in fresh])
            if known is not None:
                process.global_scope = dict.fromkeys(known)
            scenario.has_ended = not load.is_caught
            return False
        if fresh or refused or (known is not None and len(process.global_scope) > len(known)):
            scenario.fresh += fresh
            scenario.opened[file] = Opening(setting, load.site)
            if load.is_a_guess:
                scenario.guess = scenario.guess or load.site
        return True

    def _is_refused(self, file: Binary) -> bool:
        system = self.environment.system_of(file)
        return bool(objection_to(file.elf, system, self.environment.uses_musl, is_start=False))

    def _target(self, scenario: Scenario, load: PlannedLoad) -> Binary | None:
        if not load.by_name:
            return self.environment.files.get(load.target) or self._absent(load.target, load.site)
        file = scenario.process.named(load.target)
        if self.environment.system:
            file = file or self.search.opened_by_python(load.target)
        elif is_system_library(load.target, self.environment.uses_musl):
            return file or system_library(load.target)
        if not file and scenario.python:
            scenario.python.outsiders.setdefault(load.target)
        return file

    def _absent_file(self, location: str, site: str) -> Binary:
        """Stands for a file that Python opens, and that the installation lacks."""
        caller = site.rpartition(":")[0]
        item = next(item for item in self.environment.inputs if caller in item.sources)
        distribution = self.environment.owner(caller) or item.distribution
        return Binary(location, location, unreadable_elf(ABSENT), item, distribution)


def _effect(scenario: Scenario) -> tuple[object, ...]:
    process, python = scenario.process, scenario.python
    failures = [refused.failure[:3] for refused in scenario.refused]
    return (
        list(process.objects),
        list(process.global_scope),
        python and python.setting.mode,
        failures,
    )
