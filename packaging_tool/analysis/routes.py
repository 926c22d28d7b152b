"""Whose registry a file's registrations reach, given the bindings."""

import functools
from typing import NamedTuple

from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import Registry, compiled, matches, registries
from packaging_tool.model.loader.binding import Bindings
from packaging_tool.model.loader.process import Process


class Hop(NamedTuple):
    """A reference that binds to another file."""

    source: Binary
    symbol: str
    target: Binary


class Routes:
    """Follows a registration from file to file, until it reaches the table."""

    def __init__(self) -> None:
        self._exits = functools.cache(self._find_exits)
        self._seen: set[str] = set()
        self._route_names: set[str] = set()

    def leaves(self, bindings: Bindings) -> set[Registry]:
        """The registries for which the file relies on another file's code."""
        return {registry for registry, _ in self._exits(bindings)}

    def hops(self, process: Process, file: Binary, registry: Registry) -> list[Hop]:
        hops = []
        for step in range(len(registry.steps)):
            if hop := self._exits(process.objects[file].bindings).get((registry, step)):
                hops.append(hop)
                file = hop.target
        return hops

    def owner(self, process: Process, file: Binary, registry: Registry) -> Binary:
        hops = self.hops(process, file, registry)
        return hops[-1].target if hops else file

    def _find_exits(self, bindings: Bindings) -> dict[tuple[Registry, int], Hop]:
        exits, symbols = {}, bindings.file.symbols
        for provider, names in bindings.foreign.items():
            if provider.role is Role.SYSTEM:
                continue
            for name in self._on_a_route(names):
                registry, step = _step_of(name)
                is_entry = matches(registry.imported_entry, name)
                if name not in symbols.copied and (name in symbols.imports or not is_entry):
                    exits[registry, step] = Hop(bindings.file, name, provider)
        return exits

    def _on_a_route(self, names: frozenset[str]) -> list[str]:
        """Each name is matched once, however many ways a file binds in."""
        if fresh := names - self._seen:
            self._seen |= fresh
            self._route_names.update(filter(compiled("|".join(_steps().values())).match, fresh))
        return sorted(names & self._route_names)


def _step_of(name: str) -> tuple[Registry, int]:
    return next(key for key, text in _steps().items() if matches(text, name))


@functools.cache
def _steps() -> dict[tuple[Registry, int], str]:
    return {
        (registry, step): pattern
        for registry in registries()
        for step, pattern in enumerate(registry.steps)
    }
