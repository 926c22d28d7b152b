"""What a rule is given. Every answer depends on the inputs alone, never on earlier questions."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, Registry, TypeRegistry, registries
from packaging_tool.model.loader.objects import LoadedObject
from packaging_tool.model.scenarios.scenario import Scenario
from packaging_tool.model.scenarios.view import Scenarios

from .copies import LibraryCopy
from .interpositions import Interposition
from .knowledge import Knowledge
from .routes import Routes


@dataclass(eq=False)
class Context:
    """One installation's scenarios, and what is known of its files."""

    scenarios: Scenarios
    knowledge: Knowledge
    required: Sequence[str] = ()
    only_loaded: bool = False  # whether to leave out the files that no scenario loads
    routes: Routes = field(default_factory=Routes)
    _borrowers: dict[Binary, dict[Binary, set[str]]] = field(default_factory=dict)

    @functools.cached_property
    def files(self) -> tuple[Binary, ...]:
        files = self.scenarios.environment.binaries
        return tuple(filter(self.scenarios.loading, files)) if self.only_loaded else files

    @property
    def uses_musl(self) -> bool:
        return self.scenarios.environment.uses_musl

    @functools.cached_property
    def loads(self) -> list[tuple[Scenario, LoadedObject]]:
        """Each different way in which a file binds, with the best scenario that has it."""
        found: dict[object, tuple[Scenario, LoadedObject]] = {}
        for scenario in self.scenarios.all:
            for loaded in scenario.fresh:
                found.setdefault((loaded.bindings, loaded.needs.files), (scenario, loaded))
        return list(found.values())

    @functools.cached_property
    def interpositions(self) -> list[tuple[Scenario, LoadedObject, Interposition]]:
        finder = self.knowledge.interpositions(self.scenarios.binder)
        return [
            (scenario, loaded, interposition)
            for scenario, loaded in self.loads
            for interposition in finder.of(scenario.process, loaded)
        ]

    @functools.cached_property
    def shared_registries(self) -> dict[tuple[Registry, Binary], dict[Binary, None]]:
        """For each registry and the file that holds it, the other files that ever reach it."""
        users: dict[tuple[Registry, Binary], dict[Binary, None]] = {}
        for scenario in self.scenarios.all:
            for loaded in scenario.fresh:
                borrowed = self.routes.leaves(loaded.bindings)
                for registry in filter(borrowed.__contains__, registries()):
                    owner = self.routes.owner(scenario.process, loaded.file, registry)
                    if owner is not loaded.file:
                        users.setdefault((registry, owner), {})[loaded.file] = None
        return users

    @functools.cached_property
    def binding_users(self) -> dict[tuple[TypeRegistry, str], list[Binary]]:
        """The files that use each binding library, by their registry key where that is plain."""
        users: dict[tuple[TypeRegistry, str], list[Binary]] = {}
        for file in self.files:
            for types_and_key in self.knowledge.binding_libraries(file):
                users.setdefault(types_and_key, []).append(file)
        return users

    def borrowers(self, file: Binary) -> dict[Binary, set[str]]:
        """The inputs that take symbols from the file, which no other dependency of theirs has."""
        if file not in self._borrowers:
            self._borrowers[file] = dict(self._find_borrowers(file))
        return self._borrowers[file]

    def _find_borrowers(self, file: Binary) -> Iterator[tuple[Binary, set[str]]]:
        for user, loaded in self._alone.items():
            if user is file:
                continue
            names = common(user.symbols.copied, file.symbols.exports)
            names |= loaded.bindings.foreign.get(file, frozenset()).intersection(
                user.symbols.imports
            )
            # A plugin that links nothing relies on whichever file loads it.
            if user.distribution == file.distribution or not loaded.needs.missing:
                names |= common(loaded.bindings.unresolved, file.symbols.exports)
            if names:
                yield user, names

    @functools.cached_property
    def _alone(self) -> dict[Binary, LoadedObject]:
        """How each input binds with only its own dependencies."""
        found = {}
        for file in self.files:
            for scenario in self.scenarios.loading(file)[:1]:
                bindings = self.scenarios.binder.bind(file, scenario.process.dependencies(file))
                found[file] = replace(scenario.process.objects[file], bindings=bindings)
        return found

    def copies(self) -> Iterator[LibraryCopy]:
        for file in self.files:
            yield from self.knowledge.copies(file).values()

    @functools.cached_property
    def namesakes(self) -> dict[str, list[Binary]]:
        """The files with each SONAME."""
        files: dict[str, list[Binary]] = {}
        variants = set(self.scenarios.search.passed_over)
        for file in self.files:
            if file.elf.soname and file not in variants:
                files.setdefault(file.elf.soname, []).append(file)
        return files

    def links(self, user: Binary, library: Binary) -> bool:
        """Whether `user` was linked against `library`, directly or not."""
        routes = self.scenarios.loading(user)
        if not routes:
            return False
        process = routes[0].process
        needed = process.dependencies(user)
        shadowed = (name for file in needed for name in process.objects[file].needs.shadowed)
        return library in needed and not any(name.used is library for name in shadowed)

    def are_different_builds(
        self, first: Binary, other: Binary, library: Library | None, objects: Sequence[str]
    ) -> bool:
        """`objects` are symbols that both export, whose sizes may tell the builds apart."""
        if self.knowledge.versions_differ(first, other, library):
            return True
        pairs = (
            (first.symbols.definition(name), other.symbols.definition(name)) for name in objects
        )
        if any(a.is_data and b.is_data and a.size != b.size for a, b in pairs):
            return True
        if not self._distributions(first).isdisjoint(self._distributions(other)):
            return False
        is_linked = self.links(first, other) or self.links(other, first)
        return not is_linked and not self.knowledge.identical(first.elf, other.elf)

    def _distributions(self, file: Binary) -> set[str]:
        """A library that several wheels bundle is loaded once, and belongs to each of them."""
        others = (other for other in self.namesakes.get(file.elf.soname, ()) if other is not file)
        twins = (other for other in others if self.knowledge.identical(other.elf, file.elf))
        return {file.distribution, *(twin.distribution for twin in twins)}

    def copy_in(self, file: Binary, library: Library | None) -> LibraryCopy | None:
        return self.knowledge.copies(file).get(library.name) if library and library.copy else None

    def loaded_as(self, scenario: Scenario, file: Binary, library: Library | None = None) -> str:
        copy, how = self.copy_in(file, library), scenario.how_loaded(file)
        return f"{copy}, {how}" if copy else str(how)
