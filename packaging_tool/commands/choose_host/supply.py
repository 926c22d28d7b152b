"""Where one candidate would get the LLVM and MLIR that a registration needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.elf.symbols import Symbol
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Component, Library, libraries

from .needs import Needs

LinkSymbols = Callable[[Binary], Mapping[str, Symbol]]


@dataclass(frozen=True)
class Supply:
    """How a host would come by one library."""

    library: Library
    has_copy: bool
    lender: Binary | None  # a dependency whose exported copy the host would use
    added: list[Component]

    @property
    def is_new_copy(self) -> bool:
        return self.library.components[0] in self.added

    @property
    def cost(self) -> int:
        return len(self.added) + self.is_new_copy

    def __str__(self) -> str:
        title, parts = self.library.title, ", ".join(part.name for part in self.added)
        if self.is_new_copy:
            return f"would need a new copy of {title} ({parts})"
        source = f"borrows {title} from {self.lender.name}" if self.lender else f"holds {title}"
        return f"already {source}" + (f", but would add code from: {parts}" if parts else "")


def supplies(
    host: Binary, direct: list[Binary], needs: Needs, knowledge: Knowledge, linked: LinkSymbols
) -> list[Supply]:
    """`direct` are the host's own dependencies: the only ones that its link can draw on."""
    wanted = dict(needs.bundled)
    for library in needs.bundled:
        if library.copy and library.copy.part_of:
            wanted.setdefault(libraries()[library.copy.part_of], [])
    return [_supply(host, direct, *item, knowledge, linked) for item in wanted.items()]


def _supply(
    host: Binary,
    direct: list[Binary],
    library: Library,
    names: list[str],
    knowledge: Knowledge,
    linked: LinkSymbols,
) -> Supply:
    own = knowledge.copies(host).get(library.name)
    theirs = (knowledge.copies(file).get(library.name) for file in direct)
    lent = None if own else next((copy for copy in theirs if copy and any(copy.internals())), None)

    def is_supplied(name: str) -> bool:
        if name in host.symbols.exports or (name in linked(host) and linked(host)[name].defined):
            return True
        if not own:
            return any(name in file.symbols.exports for file in direct)
        # A stripped, hidden copy shows only which components it has.
        return not linked(host) and bool(own.holds(library.component_of(name)))

    missing = {library.component_of(name) for name in names if not is_supplied(name)}
    source = own or lent
    if names and not missing and not own:
        lender = next((file for file in direct if names[0] in file.symbols.exports), None)
        return Supply(library, False, lender, [])
    last = max(map(library.components.index, missing), default=0)
    # Each component needs those before it, unless the last is only the catch-all.
    implied = library.components[: last + 1] if library.components[last].symbols else []
    wanted = {library.components[0], *implied, *missing}
    added = [c for c in library.components if c in wanted and not (source and source.holds(c))]
    return Supply(library, bool(own), lent.file if lent else None, added)
