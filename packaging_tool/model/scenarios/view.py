"""The scenarios of one installation, as rules see them. Asking changes no later answer."""

import fnmatch
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.python.events import ImportModule, ImportUnknown, Reason

from .scenario import Action, Scenario
from .simulator import ALL_IMPORTS, NO_IMPORTS, Simulator


class Scenarios:
    """A fixed set of processes, and questions about the orders that they allow."""

    def __init__(
        self,
        simulator: Simulator,
        scenarios: Iterable[Scenario],
        stated: list[Action] | None = None,
        is_recorded: bool = False,
    ) -> None:
        """With a `stated` sequence, or a recorded run, no other order is tried."""
        self.simulator, self._stated, self.is_recorded = simulator, stated, is_recorded
        self.is_fixed = is_recorded or stated is not None
        self.follows_imports = simulator.followed is not NO_IMPORTS
        self.environment, self.binder = simulator.environment, simulator.binder
        self.plan, self.search = simulator.plan, simulator.search
        # Surest and shortest first, so that a clash is told by its simplest cause.
        self.all = tuple(sorted(dict.fromkeys(scenarios), key=lambda scenario: scenario.rank))
        self._routes = functools.cache(self._group_routes)
        self._loading: dict[Binary, list[Scenario]] = {}
        self._exposing: dict[Binary, list[Scenario]] = {}
        for scenario in self.all:
            for loaded in scenario.fresh:
                self._loading.setdefault(loaded.file, []).append(scenario)
            for file in scenario.made_global:
                self._exposing.setdefault(file, []).append(scenario)

    def loading(self, file: Binary) -> Sequence[Scenario]:
        """The scenarios whose last action loads `file`, surest and shortest first."""
        return self._loading.get(file, ())

    def exposing(self, file: Binary) -> Sequence[Scenario]:
        """Likewise, those whose last action makes it global."""
        return self._exposing.get(file, ())

    @property
    def loaded(self) -> Iterable[Binary]:
        return self._loading.keys()

    @property
    def exposed(self) -> Iterable[Binary]:
        return self._exposing.keys()

    @property
    def stated_modules(self) -> list[str]:
        return [action.key for action in self._stated or () if action.key]

    def only_importing(self, key: str) -> Scenario:
        """Stands for an import that fails before the loader has a part in it."""
        start = self.simulator.start
        return Scenario(start.process, start.python, tuple(self.simulator.import_actions(key)))

    def together(self, first: Binary, second: Binary) -> Iterator[Scenario]:
        """Scenarios with both files; where the order is free, with `first` loaded first."""
        known = itertools.chain(self.loading(second), self.loading(first))
        yield from (scenario for scenario in known if scenario.has((first, second)))
        if self.is_fixed:
            return
        for alike in self._routes(first):
            before = next((route for route in alike if not route.has([second])), None)
            if before:
                yield from self.after(before, second)

    def after(self, before: Scenario, file: Binary) -> Iterator[Scenario]:
        """Goes on from `before` to load the file, once in each different way."""
        # What one package's unknown file would do to another package is past guessing.
        if before.guess and all(file.distribution != f.distribution for f, _ in before.openings):
            return
        for alike in self._routes(file):
            if alike[0].program is not before.program:
                continue
            for route in alike:
                actions = route.actions[1:] if route.program else route.actions
                scenario = self.simulator.follow(before, actions)
                if scenario.has([file]):
                    yield scenario
                    break

    def _group_routes(self, file: Binary) -> list[list[Scenario]]:
        """The ways to load the file, grouped by what they make of it. The best come first."""
        groups: dict[object, list[Scenario]] = {}
        for route in self.loading(file):
            # A program is taken to load nothing more, unless it has loaded a plugin.
            if route.python or route.parent:
                loaded = route.process.objects[file]
                state = loaded.bindings, loaded.needs.files, file in route.process.global_scope
                flags = route.python and route.python.setting.mode
                groups.setdefault((route.program, route.certainty, flags, state), []).append(route)
        return list(groups.values())

    def either_order(self, first: Binary, other: Binary) -> Iterator[Scenario]:
        return itertools.chain(self.together(first, other), self.together(other, first))

    def one_import_with(self, first: Binary, other: Binary) -> Scenario | None:
        """A process in which a single step, and no choice of the user's, loads both files."""
        if self.is_fixed:
            return next(self.together(first, other), None)
        index, simulator = self.plan.index, self._following_all
        keys = {key for file in (first, other) for key in index.lineage(file.location)[:-1]}
        keys.update(index.importers_of(first.location, other.location))
        for key in sorted(keys, key=lambda key: (key.count("/"), key)):
            scenario = simulator.follow(simulator.start, simulator.import_actions(key))
            if scenario.has((first, other)):
                return scenario
        return None

    @functools.cached_property
    def _following_all(self) -> Simulator:
        return self.simulator.following(ALL_IMPORTS)

    @functools.cached_property
    def whole_import(self) -> Scenario:
        """The stated sequence, or else the import of the main inputs' top-level packages."""
        return self._following_all.follow(self._following_all.start, self._whole_actions)

    @functools.cached_property
    def _whole_actions(self) -> list[Action]:
        if self._stated is not None:
            return list(self._stated)
        simulator, index = self._following_all, self.plan.index
        main = [item for item in self.environment.inputs if item.role is Role.MAIN]
        own = {location for item in main for location in item.sources}
        own.update(file.location for item in main for file in item.binaries)
        keys = (
            key
            for key in index.top_level
            if (index.extensions.get(key) or index.sources[key]) in own
        )
        return simulator.start_up() + [
            action for key in keys for action in simulator.import_actions(key)
        ]

    def computed_imports(self) -> Iterator[tuple[str, Scenario]]:
        """The whole import, and then all that a name computed from a fixed prefix may stand for."""
        simulator, index = self._following_all, self.plan.index
        modules = sorted([*index.sources, *filter(index.is_extension_module, index.extensions)])
        keys = dict.fromkeys(action.key for action in self._whole_actions)
        pending = list(keys)
        for key in pending:
            for event in self.plan.events(key) if key in index.sources else ():
                if isinstance(event, ImportModule):
                    pending += (found for found in index.lineage(event.key) if found not in keys)
                    keys |= dict.fromkeys(index.lineage(event.key))
                elif isinstance(event, ImportUnknown) and event.has_a_prefix:
                    matching = fnmatch.filter(modules, event.pattern.removeprefix("/"))
                    actions = [
                        action for found in matching for action in simulator.import_actions(found)
                    ]
                    yield event.site, simulator.follow(self.whole_import, actions)

    @functools.cached_property
    def reached(self) -> set[Binary]:
        """The files that the inputs' own code may try to load."""
        seen = (
            way
            for way in self.all
            if not way.uncertainty or way.uncertainty.reason is not Reason.NO_LOADER
        )
        return {loaded.file for way in seen for loaded in way.fresh}
