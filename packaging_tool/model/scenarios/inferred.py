"""The processes that an installation's own code can give rise to.

Orders are never enumerated. Each way in is tried alone. A file is then tried after a global load
only if that has symbols which could do it harm. For anything else, a rule asks about a pair.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from packaging_tool.base.file_names import has_a_python_suffix, without_hashes
from packaging_tool.base.steps import Load, Run
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.loader.static_tls import SURPLUS
from packaging_tool.model.python.compiled_imports import is_compiled_python
from packaging_tool.model.python.events import Certainty, ImportModule, Reason, Uncertainty
from packaging_tool.model.python.source.modules import parent_of, top_of

from .overlaps import Overlaps
from .plugins import interfaces_of, plugin_loads
from .scenario import Action, Scenario
from .simulator import NO_IMPORTS, Simulator
from .view import Scenarios

_CREATING_A_MODULE = ("PyModuleDef_Init", "PyModule_Create2")


def inferred(
    simulator: Simulator, packages: frozenset[str] | None = None, every_overlap: bool = False
) -> Scenarios:
    """With `packages`, only the ways into those are tried. `every_overlap` keeps harmless ones."""
    explorer = _Explorer(simulator, packages)
    entries = explorer.import_each()
    explorer.run_programs()
    entries += explorer.load_orphans()
    explorer.load_after_their_frameworks()
    explorer.import_under_leaked_flags(entries)
    explorer.load_after_global_loads(every_overlap)
    explorer.fill_static_tls()
    explorer.use_tls_before_it_is_static()
    return explorer.view()


class _Explorer:
    """Collects the scenarios."""

    def __init__(self, simulator: Simulator, packages: frozenset[str] | None) -> None:
        self._simulator, self._plan, self._packages = simulator, simulator.plan, packages
        self._found: dict[Scenario, None] = {}
        self._files = [f for f in simulator.environment.binaries if self._is_wanted(f.location)]

    def view(self) -> Scenarios:
        return Scenarios(self._simulator, self._found)

    def _is_wanted(self, key: str) -> bool:
        return self._packages is None or top_of(key) in self._packages

    def _follow(self, scenario: Scenario, actions: Iterable[Action]) -> Scenario:
        return self._simulator.follow(scenario, actions, self._found.setdefault)

    def _from_start(self, actions: list[Action], assumes: Certainty = Certainty.SURE) -> Scenario:
        every = (*self._simulator.start_up(), *actions)
        return self._follow(
            self._simulator.start, (action._replace(assumes=assumes) for action in every)
        )

    def import_each(self) -> list[Scenario]:
        """Returns where the sure course of each import ends."""
        ends = []
        for actions in self._entries():
            ends.append(self._from_start(actions))
            self._from_start(actions, Certainty.MAYBE)
            self._from_start(actions, Certainty.UNLIKELY)
        return ends

    def _entries(self) -> Iterator[list[Action]]:
        simulator, plan, index = self._simulator, self._plan, self._plan.index
        keys = set(plan.active) - set(index.startup_files)
        is_closer_look = simulator.followed is not NO_IMPORTS
        if is_closer_look:
            keys.update(index.top_level)
        for key in sorted(filter(self._is_wanted, keys)):
            actions = simulator.import_actions(key)
            yield actions
            # Through imports that are not followed, it may run before its parents have finished.
            has_active_parent = any(action.key in plan.active for action in actions[:-1])
            if has_active_parent and key in plan.choosing_a_mode and not is_closer_look:
                yield [actions[-1]._replace(with_parents=False)]
        for key, location in sorted(index.extensions.items()):
            file = simulator.environment.files[location]
            if not self._is_wanted(location) or not (_is_a_module(file) or key in self._imported):
                continue
            if file.source.wheel or file.source.import_root:
                yield simulator.import_actions(key)
            else:
                yield [Action(Load(file.name), "", file)]

    def run_programs(self) -> None:
        plugins = list(filter(interfaces_of, self._files))
        for file in self._files:
            if file.elf.is_program and (plugins or file.role is Role.MAIN):
                started = self._follow(self._simulator.start, [Action(Run(file.name), "", file)])
                for action in plugin_loads(started, plugins, surely=False):
                    self._follow(started, [action])

    def load_orphans(self) -> list[Scenario]:
        """Libraries that no code of the inputs loads are tried after their package's import."""
        sure = [scenario for scenario in self._found if not scenario.uncertainty]
        imports: dict[tuple[str, str], Scenario] = {}
        for scenario in sorted(
            (scenario for scenario in sure if scenario.python), key=lambda scenario: scenario.rank
        ):
            for other_loaded in scenario.fresh:
                if other_loaded.file.is_given:
                    imports.setdefault(
                        (top_of(scenario.actions[-1].key), other_loaded.file.elf.soname), scenario
                    )
        loaded = {loaded.file for scenario in sure for loaded in scenario.fresh}
        loaded.update(self._simulator.search.passed_over)
        files = [file for file in self._files if not file.elf.is_program and file not in loaded]
        needed = {name for file in files for name in file.elf.needed}

        def is_needed(file: Binary) -> bool:
            return file.elf.soname in needed or file.file_name in needed

        refused = {attempt.loaded.root for scenario in sure for attempt in scenario.refused}
        ends = []
        for file in sorted(files, key=is_needed):
            if file not in loaded:
                package = self._plan.index.lineage(parent_of(file.location))[0]
                actions = self._simulator.import_actions(package) if package else []
                # The package's import is not followed, but it has as a rule loaded its libraries.
                for name in file.elf.needed:
                    if earlier := imports.get((top_of(package), name)):
                        actions += earlier.actions
                reason = Reason.BLOCKED if file in refused else Reason.NO_LOADER
                if self._from_start(actions).has_ended:
                    actions, reason = [], Reason.BLOCKED
                uncertainty = Uncertainty(reason, file.name)
                load = Action(Load(file.name), "", file, uncertainty=uncertainty)
                ends.append(self._from_start([*actions, load]))
                loaded.update(ends[-1].process.objects)
        return ends

    def load_after_their_frameworks(self) -> None:
        """Tries a load again once other distributions have loaded the libraries that it lacks.

        An extension often finds its framework only by SONAME, because that is imported first.
        """
        lenders: dict[str, Scenario] = {}
        for scenario in sorted(self._found, key=lambda scenario: scenario.rank):
            if scenario.python and not scenario.uncertainty and not scenario.has_ended:
                for loaded in scenario.fresh:
                    soname = loaded.file.elf.soname
                    if loaded.file.is_given and without_hashes(soname) == soname:
                        lenders.setdefault(soname, scenario)
        for scenario in list(self._found):
            failures = (refused.failure for refused in scenario.refused)
            lacking = [each for each in failures if each.refusal is Refusal.MISSING]
            names = [each.names[0] for each in lacking if not each.others]  # not its own
            earlier = dict.fromkeys(lenders[name] for name in names if name in lenders)
            if earlier and scenario.python:
                actions = [action for lender in earlier for action in lender.actions]
                self._follow(self._simulator.start, [*actions, *scenario.actions])

    def import_under_leaked_flags(self, entries: list[Scenario]) -> None:
        """Tries each import after another package's that leaves the `dlopen` flags changed."""
        leaks: dict[object, dict[str, Scenario]] = {}
        for scenario in sorted(self._found, key=lambda scenario: len(scenario.process.objects)):
            if scenario.python and scenario.leaks_flags:
                alike = leaks.setdefault((scenario.python.setting.mode, scenario.certainty), {})
                alike.setdefault(top_of(scenario.actions[-1].key), scenario)
        imports = [entry for entry in entries if entry.actions and entry.actions[-1].key]
        for alike, entry in itertools.product(leaks.values(), dict.fromkeys(imports)):
            # Leaks of the same flags are equivalent, but for the one in the entry's own package.
            package = top_of(entry.actions[-1].key)
            foreign = next((leak for name, leak in alike.items() if name != package), None)
            for leak in filter(None, (foreign, alike.get(package))):
                self._follow(leak, entry.actions)

    def load_after_global_loads(self, every_overlap: bool) -> None:
        alone = self.view()
        if not alone.exposed:
            return
        overlaps = Overlaps(alone, every_overlap)
        covered: dict[Scenario, set[Binary]] = defaultdict(set)
        for file in alone.loaded:
            for before in overlaps.harmful_to(file):
                if file in covered[before]:
                    continue
                covered[before].add(file)
                for scenario in alone.after(before, file):
                    self._found |= dict.fromkeys(scenario.since(before))
                    if scenario.certainty is before.certainty:
                        covered[before].update(scenario.process.objects)
                        break

    @functools.cached_property
    def _imported(self) -> set[str]:
        """The files without an entry point that Python source imports all the same."""
        index, files = self._plan.index, self._simulator.environment.files
        needed = {name for file in self._files for name in file.elf.needed}
        suspects = (
            key
            for key, location in index.extensions.items()
            if not files[location].entry_points and files[location].file_name not in needed
        )
        return {
            key
            for key, importer in self._plan.mentions.importers_of(
                set(filter(self._is_wanted, suspects))
            )
            if any(
                isinstance(event, ImportModule) and event.key == key
                for event in self._plan.events(importer)
            )
        }

    def fill_static_tls(self) -> None:
        """Loads the files that take static TLS one after the other, if they may not all fit."""
        sure = [
            scenario for scenario in self._found if scenario.python and not scenario.uncertainty
        ]
        sizes = {
            file: size
            for scenario in sure
            for file, size in scenario.process.static_tls.taken.items()
            if size <= SURPLUS
        }
        if sum(sizes.values()) <= SURPLUS:
            return
        alone, scenario = Scenarios(self._simulator, sure), self._simulator.start
        # A TLS descriptor takes room only while there is some, so those files go first.
        for file in sorted(sizes, key=lambda file: (bool(file.symbols.static_tls), -sizes[file])):
            if file not in scenario.process.objects and alone.loading(file):
                scenario = self._follow(scenario, alone.loading(file)[0].actions)

    def use_tls_before_it_is_static(self) -> None:
        """A file's TLS cannot be moved to the static block once the file has used it."""
        if not any(scenario.process.static_tls.taken for scenario in self._found):
            return
        alone = self.view()
        for scenario in alone.all:
            taken = scenario.process.static_tls.taken
            for owner in (loaded.file for loaded in scenario.fresh if loaded.file in taken):
                routes = (route for route in alone.loading(owner) if route.python)
                before = next((r for r in routes if owner not in r.process.static_tls.taken), None)
                if before and scenario.python:
                    self._follow(before, scenario.actions)


def _is_a_module(file: Binary) -> bool:
    """Without an entry point, its suffix may still say so. But ctypes libraries have one too."""
    if file.entry_points or not has_a_python_suffix(file.location):
        return bool(file.entry_points)
    if file.elf.defect:
        return True
    creates_one = any(name in file.symbols.imports for name in _CREATING_A_MODULE)
    return creates_one and ("/" not in file.location or is_compiled_python(file))
