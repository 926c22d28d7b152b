"""Which imports fail when one module or library does: from it, up through all that import it."""

import enum
import functools
import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging_tool.base import limits

from .compiled_imports import imported_among, spelled_modules
from .events import OpenLibrary, Uncertainty, least_likely, outside_key
from .plan import Fate, Plan
from .source.mentions import is_library_code
from .source.modules import child_of

_MANY = 0.25  # of a distribution's public modules


class Extent(enum.IntEnum):
    """How much of a distribution cannot be imported."""

    NOTHING = 0
    PRIVATE_MODULES = 1
    SOME_PUBLIC_MODULES = 2
    MANY_PUBLIC_MODULES = 3
    THE_PACKAGE = 4


class Failing(NamedTuple):
    """A module whose import fails."""

    key: str
    error: str
    site: str = ""  # the line that asks for what failed first
    uncertainty: Uncertainty | None = None


@dataclass
class Spread:
    """All that fails with one module or library."""

    failing: dict[str, Failing] = field(default_factory=dict)
    caught: list[tuple[str, str]] = field(default_factory=list)  # by a module; what it asked for
    extent: Extent = Extent.NOTHING
    witness: Failing | None = None  # the module that shows the extent best

    @property
    def sure(self) -> set[str]:
        return {key for key, failing in self.failing.items() if not failing.uncertainty}


class Importers:
    """The import graph of an installation, read backwards."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._index = plan, plan.index
        self.spelled_modules = functools.cache(spelled_modules)
        self._importers = functools.cache(self._find_importers)
        self._spread = functools.cache(self._follow)
        self._public = functools.cache(self._find_public)

    @functools.cached_property
    def modules(self) -> dict[str, list[str]]:
        """Each distribution's modules, without its tests. Those of no distribution are under ''."""
        index, environment = self._index, self._index.environment
        found: dict[str, list[str]] = {}
        for key in filter(is_library_code, {**index.sources, **index.extensions}):
            if index.is_extension_module(key):
                file = environment.files[index.extensions[key]]
                found.setdefault("" if file.is_unowned else file.distribution, []).append(key)
            elif key in index.sources and not key.endswith(".pth"):
                found.setdefault(index.owner(key), []).append(key)
        return found

    def spread(self, distribution: str, root: Failing, others: Collection[Failing] = ()) -> Spread:
        """What fails with `root`. The `others` fail too, where the code falls back on them."""
        alone = self._spread(distribution, root, frozenset())
        if not alone.caught or alone.extent is Extent.THE_PACKAGE:
            return alone
        spreads = (self._spread(distribution, each, frozenset()) for each in others)
        return self._spread(distribution, root, frozenset().union(*(each.sure for each in spreads)))

    def _follow(self, distribution: str, root: Failing, fallbacks: frozenset[str]) -> Spread:
        importers, spread = self._importers(distribution), Spread({root.key: root})
        # Modules near the top go first, since a package that fails ends the search.
        pending = sorted((key.count("/"), key, root.key) for key in importers.get(root.key, ()))
        tried = 1
        while pending and len(spread.failing) <= limits.PYTHON_FAILING_MODULES:
            _, key, target = heapq.heappop(pending)
            if self._try(spread, key, spread.failing[target], fallbacks):
                if key in self._top_level and not spread.failing[key].uncertainty:
                    break
                for importer in importers.get(key, ()):
                    heapq.heappush(pending, (importer.count("/"), importer, key))
            if not pending and tried < len(spread.failing):  # a fallback may have failed since
                tried = len(spread.failing)
                pending = sorted((key.count("/"), key, target) for key, target in spread.caught)
                spread.caught.clear()
        # A sure failure outranks a wider one that rests on a doubt, unless it is much narrower.
        sure = self._extent(spread, spread.sure, distribution)
        possible = self._extent(spread, spread.failing, distribution)
        is_enough = sure[0] >= min(possible[0], Extent.MANY_PUBLIC_MODULES)
        spread.extent, spread.witness = sure if is_enough else possible
        return spread

    def _try(self, spread: Spread, key: str, cause: Failing, fallbacks: frozenset[str]) -> bool:
        """Whether a module is now known to fail, or more surely than before."""
        known = spread.failing.get(key)
        if known and (cause.uncertainty or not known.uncertainty):
            return False
        fate = self._fate(key, cause, fallbacks | spread.sure)
        if fate and not fate.error:
            spread.caught.append((key, cause.key))
        if not fate or not fate.error or (known and fate.uncertainty):
            return False
        doubt = least_likely([cause.uncertainty, fate.uncertainty])
        spread.failing[key] = Failing(key, fate.error, cause.site or fate.site, doubt)
        return True

    def _fate(self, key: str, cause: Failing, also: frozenset[str]) -> Fate | None:
        if not self._index.is_extension_module(key):
            return self._plan.fate(key, cause.key, cause.error, also)
        file = self._index.environment.files[self._index.extensions[key]]
        address = self.spelled_modules(file).get(cause.key)
        if address and imported_among(file, {address}):
            return Fate(file.name, cause.error)
        return None

    @functools.cached_property
    def _top_level(self) -> set[str]:
        return set(self._index.top_level)

    def _extent(
        self, spread: Spread, keys: Collection[str], distribution: str
    ) -> tuple[Extent, Failing | None]:
        lineage, public = self._index.lineage, self._public(distribution)
        failing = [key for key in self.modules.get(distribution, ()) if key in keys]
        if tops := self._top_level.intersection(failing).intersection(public or failing):
            return Extent.THE_PACKAGE, spread.failing[min(tops)]
        if lost := [key for key in public if any(part in keys for part in lineage(key))]:
            order = {key: position for position, key in enumerate(spread.failing)}
            best = min(lost, key=lambda key: (key.count("/"), order.get(key, len(order))))
            cause = next(spread.failing[part] for part in lineage(best) if part in keys)
            is_many = len(lost) >= _MANY * len(public)
            extent = Extent.MANY_PUBLIC_MODULES if is_many else Extent.SOME_PUBLIC_MODULES
            return extent, cause._replace(key=best)
        if failing:
            return Extent.PRIVATE_MODULES, spread.failing[failing[0]]
        return Extent.NOTHING, None

    def _find_public(self, distribution: str) -> list[str]:
        def is_public(key: str) -> bool:
            parts = self._index.name(key).split(".")
            return all(part.isidentifier() and not part.startswith("_") for part in parts)

        return list(filter(is_public, self.modules.get(distribution, ())))

    def _find_importers(self, distribution: str) -> dict[str, set[str]]:
        """For each module or library, the distribution's modules that may ask for it."""
        found: dict[str, set[str]] = {}
        for key in self.modules.get(distribution, ()):
            for target in set(self._asked_by(key)).difference(self._index.lineage(key)):
                found.setdefault(target, set()).add(key)
        return found

    def _asked_by(self, key: str) -> Iterator[str]:
        index = self._index
        if index.is_extension_module(key):
            yield from self.spelled_modules(index.environment.files[index.extensions[key]])
            return
        for mention in (*self._plan.mentions.of(key), *self._plan.mentions.quoted_in(key)):
            yield from index.lineage(mention.key)
            yield from self._plan.mentions.submodules(key, mention)
            for module in mention.key, *(child_of(mention.key, name) for name in mention.names):
                for function, library in self._plan.helpers_opening_by_name(module):
                    if function.encode() in index.text(key):
                        yield outside_key(library)
        if key in self._plan.active:
            for event in self._plan.events(key):
                if isinstance(event, OpenLibrary):
                    yield outside_key(event.target) if event.by_name else event.target
