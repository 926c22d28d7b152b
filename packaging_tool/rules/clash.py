"""What a rule is given, and what it reports."""

import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library
from ..libraries.copies import LibraryCopy
from ..libraries.knowledge import Knowledge
from ..libraries.routes import Hop, Routes
from ..loader.model import Model
from ..loader.process import Link
from ..loader.scenario import Scenario


@dataclass(eq=False)
class Context:
    model: Model
    knowledge: Knowledge
    required: Sequence[str] = ()
    routes: Routes = field(default_factory=Routes)

    @property
    def files(self) -> tuple[Binary, ...]:
        return self.model.environment.binaries

    @functools.cached_property
    def scenarios(self) -> list[Scenario]:
        """Surest and shortest first, so that a clash is told by its simplest cause."""
        return sorted(self.model.scenarios, key=lambda one: one.effort)

    def links(self) -> Iterator[tuple[Scenario, Link]]:
        """Each different way in which a file binds, with a scenario that has it."""
        seen = set()
        for scenario in self.scenarios:
            for link in scenario.fresh:
                if (key := (link.bindings, link.needs)) not in seen:
                    seen.add(key)
                    yield scenario, link

    def copies(self) -> Iterator[LibraryCopy]:
        for file in self.files:
            yield from self.knowledge.copies(file).values()

    @functools.cached_property
    def namesakes(self) -> dict[str, list[Binary]]:
        """The files with each SONAME."""
        files: dict[str, list[Binary]] = {}
        for file in self.files:
            if file.elf.soname:
                files.setdefault(file.elf.soname, []).append(file)
        return files

    def are_different_builds(
        self, one: Binary, other: Binary, library: Library | None, objects: list[str]
    ) -> bool:
        """A library that several wheels bundle is loaded once, and belongs to each of them."""

        def twins(file: Binary) -> list[Binary]:
            rest = (twin for twin in self.namesakes.get(file.elf.soname, ()) if twin is not file)
            return [file, *(twin for twin in rest if self.knowledge.identical(twin.elf, file.elf))]

        differ = self.knowledge.are_different_builds
        return all(differ(a, b, library, objects) for a in twins(one) for b in twins(other))

    def loaded_as(self, scenario: Scenario, file: Binary, library: Library | None = None) -> str:
        return self.knowledge.describe(file, library) + scenario.how_loaded(file)


@dataclass(frozen=True, eq=False)
class Clash:
    severity: Severity
    message: str
    fix: str
    files: dict[Binary, str]  # each with its evidence
    cause: Hashable = None  # clashes of one rule and cause become one finding
    names: Sequence[str] = ()
    library: Library | None = None
    scenario: Scenario | None = None
    hops: Sequence[Hop] = ()
    rule: str = ""  # filled in by the engine
