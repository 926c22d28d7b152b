"""The processes that an installation can give rise to.

Orders are never enumerated. Each entry point is tried alone, and after each entry point that
widens the global scope. For anything else that joins two files, a rule asks about that pair.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..inputs.environments import Environment
from ..inputs.model import Binary, Role
from ..plan.modules import ModuleIndex, parent_of
from ..plan.replay import Plan, PythonState, Setting
from ..plan.steps import Import, Load, Mode, Run
from ..tracing import span
from .binding import Binder
from .process import Process
from .scenario import Action, Scenario
from .search import Search
from .system import is_system_library, system_library

_MOST_ROUTES = 4  # ways to load one file that are tried for each pair


class Model:
    def __init__(
        self, environment: Environment, plan: Plan | None = None, binder: Binder | None = None
    ) -> None:
        self.environment = environment
        with span("plan"):
            self.plan = plan or Plan(ModuleIndex(environment))
        self.binder = binder or Binder(environment.uses_musl)
        self.scenarios: list[Scenario] = []
        self.stated: list[Action] | None = None  # the user's sequence; no other is then tried
        self._search = Search(environment)
        self._next: dict[tuple[Scenario, Action], Scenario] = {}
        self._loading: dict[Binary, list[Scenario]] = {}
        self._roots: dict[bool, Scenario] = {}

    def start(self, assume_worst: bool = False) -> Scenario:
        """A Python that has imported nothing."""
        if assume_worst not in self._roots:
            process = Process(self._search, self.binder)
            process.start_python()
            self._roots[assume_worst] = Scenario(process, PythonState(assumes_worst=assume_worst))
        return self._roots[assume_worst]

    def resolve(self, step: Import | Load) -> list[Action] | None:
        """None if this installation does not have what the step names."""
        if isinstance(step, Import):
            key = self.plan.index.find_anywhere(step.module)
            return self.import_actions(key) if key else None
        file = self.find_file(step.file)
        if not file:
            return None
        return [Action(Load(file.name, step.mode), "", file, Mode[step.mode.upper()])]

    def find_file(self, name: str) -> Binary | None:
        files, real = self.environment.binaries, Path(name).resolve()
        found = (
            [file for file in files if file.name == name]
            or [file for at, file in self.environment.files.items() if at == name]
            or [file for file in files if file.path and file.path.resolve() == real]
            or [file for file in files if f"/{file.name}".endswith(f"/{name}")]
        )
        if len({file.name for file in found}) > 1:
            raise InputError(f"{name}: could be {found[0].name} or {found[1].name}")
        return found[0] if found else None

    def import_actions(self, key: str) -> list[Action]:
        index = self.plan.index
        return [Action(Import(index.name(one)), one) for one in index.lineage(key)]

    def follow(self, scenario: Scenario, actions: Iterable[Action], doubt: str = "") -> Scenario:
        for action in actions:
            if (scenario, action) not in self._next:
                self._next[scenario, action] = self._perform(scenario, action, doubt)
            scenario = self._next[scenario, action]
        return scenario

    def state(self, actions: list[Action]) -> None:
        """Model the one sequence that the user gave."""
        self.stated = actions
        self.follow(self.start(), actions)
        if self.plan.has_uncertainty:
            self.follow(self.start(assume_worst=True), actions)

    def run_programs(self) -> None:
        for file in self.environment.binaries:
            if file.elf.is_program and file.role is Role.MAIN:
                self.follow(self.start(), [Action(Run(file.name), "", file)])

    def explore(self) -> None:
        """Model every way in which the inputs' own code can be loaded."""
        entries = list(self._entries())
        alone = [self.follow(self.start(), actions) for actions in entries]
        self.run_programs()
        loaded = set(self._loading)
        worst = []
        if self.plan.has_uncertainty:
            worst = [self.follow(self.start(assume_worst=True), actions) for actions in entries]
        alone += self._load_orphans(loaded)
        wideners = [scenario for scenario in self.scenarios if scenario.widens_scope]
        for scenario in wideners:
            assert scenario.python
            self._follow_each(scenario, worst if scenario.python.assumes_worst else alone, True)

    @property
    def leaks_flags(self) -> bool:
        """Whether some import returns with changed `dlopen` flags."""
        return any(one.python and one.python.setting.mode for one in self.scenarios)

    def loading(self, file: Binary) -> list[Scenario]:
        """The scenarios whose last action loads `file`, surest and shortest first."""
        return sorted(self._loading.get(file, ()), key=lambda scenario: scenario.effort)

    def together(self, first: Binary, second: Binary) -> Iterator[Scenario]:
        """Scenarios with both files; where the order is free, with `first` loaded first."""
        firsts, seconds = self.loading(first), self.loading(second)
        yield from (one for one in (*seconds, *firsts) if one.has((first, second)))
        if self.stated is not None:
            return
        for before in [one for one in firsts if one.python][:_MOST_ROUTES]:
            for after in [one for one in seconds if one.python][:_MOST_ROUTES]:
                scenario = self._append(before, after)
                if scenario.has((first, second)):
                    yield scenario

    def _append(self, before: Scenario, after: Scenario) -> Scenario:
        scenario = self.follow(before, after.actions[:-1])
        is_guess = after.python and not after.python.assumes_worst
        return self.follow(scenario, after.actions[-1:], after.doubt if is_guess else "")

    def _entries(self) -> Iterator[list[Action]]:
        index = self.plan.index
        keys = set(self.plan.active)
        if self.plan.exact and keys:  # any package may import a steering module first
            keys.update(index.top_level())
        yield from (self.import_actions(key) for key in sorted(keys))
        for key, location in sorted(index.extensions.items()):
            file = self.environment.files[location]
            if file.entry_points and (file.source.wheel or file.source.import_root):
                yield self.import_actions(key)
            elif file.entry_points:
                yield [Action(Load(file.name), "", file)]

    def _load_orphans(self, loaded: set[Binary]) -> list[Scenario]:
        """Libraries that no code of the inputs loads are tried after their package's import."""
        files = [f for f in self.environment.binaries if not f.elf.is_program and f not in loaded]
        needed = {name for file in files for name in file.elf.needed}
        scenarios = []
        for file in sorted(files, key=lambda f: f.elf.soname in needed or f.file_name in needed):
            if file in loaded:
                continue
            packages = self.plan.index.lineage(parent_of(file.location))[:1]
            scenario = self.follow(
                self.start(), [a for k in packages for a in self.import_actions(k)]
            )
            doubt = f"no Python code in the inputs loads {file.name}; say how with --load"
            scenarios.append(self.follow(scenario, [Action(Load(file.name), "", file)], doubt))
            loaded.update(scenarios[-1].process.links)
        return scenarios

    def _follow_each(self, widener: Scenario, entries: Sequence[Scenario], again: bool) -> None:
        assert widener.python
        leaks = bool(widener.python.setting.mode)
        exposed = [file for file in widener.process.global_scope if file.role is not Role.SYSTEM]
        meets: dict[Binary, bool] = {}
        for entry in dict.fromkeys(entries):
            files = [file for file in entry.process.links if file not in widener.process.links]
            for file in files:
                if file not in meets:
                    meets[file] = any(self.binder.offered(file, other) for other in exposed)
            if any(meets[file] for file in files) or (leaks and again and files):
                scenario = self._append(widener, entry)
                if leaks and again and scenario.widens_scope:
                    self._follow_each(scenario, entries, False)

    def _perform(self, before: Scenario, action: Action, doubt: str) -> Scenario:
        actions = (*before.actions, action)
        if action.file and action.file.elf.is_program:
            process = Process(self._search, self.binder)
            run = Action(Run(action.file.name), "", action.file)
            scenario = Scenario(process, None, (run,), None, process.open(action.file, Mode.GLOBAL))
            return self._register(scenario)
        if before.python is None:
            raise InputError(f"`{action.step}` cannot follow `{before.actions[-1].step}`")
        python = before.python.copy()
        if action.file:
            loads = [(action.file.location, False, Setting(action.mode), "")]
        else:
            with span("plan", module=action.key):
                loads = list(self.plan.loads(action.key, python))
        scenario = Scenario(
            before.process.fork(), python, actions, before, doubt=before.doubt or doubt
        )
        for target, by_name, setting, site in loads:
            file = self._by_name(target, scenario) if by_name else self.environment.files[target]
            if (file := action.file or file) and not file.elf.is_program:
                widened = len(scenario.process.global_scope)
                links = scenario.process.open(file, setting.mode)
                if links or len(scenario.process.global_scope) > widened:
                    scenario.fresh += links
                    scenario.opened[file] = setting, site
                    scenario.doubt = scenario.doubt or setting.doubt
        if not scenario.opened and python.setting == before.python.setting:
            return before
        if python.assumes_worst and not scenario.doubt:
            scenario.doubt = python.setting.doubt or "it depends on a condition in the Python code"
        return self._register(scenario)

    def _by_name(self, name: str, scenario: Scenario) -> Binary | None:
        system = is_system_library(name, self.environment.uses_musl)
        return scenario.process.named(name) or (system_library(name) if system else None)

    def _register(self, scenario: Scenario) -> Scenario:
        self.scenarios.append(scenario)
        for link in scenario.fresh:
            self._loading.setdefault(link.file, []).append(scenario)
        return scenario
