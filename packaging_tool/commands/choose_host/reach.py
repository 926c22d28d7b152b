"""Whether a registration in a given host would reach its registry, and only once."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.base.wording import demangled
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import library_of
from packaging_tool.model.loader.process import Process

from .supply import LinkSymbols


class Obstacle(NamedTuple):
    """What rules a host out, and what would change that."""

    reason: str
    remedy: str


def _defines(file: Binary, name: str, linked: LinkSymbols) -> bool:
    symbol = linked(file).get(name)
    return name in file.symbols.exports or bool(symbol and symbol.defined)


def unreachable(
    name: str, host: Binary, process: Process, files: tuple[Binary, ...], linked: LinkSymbols
) -> Obstacle | None:
    """Why the host's call of `name` would miss the definition that everyone else uses."""
    objects, what = process.objects, demangled(name)
    exporters = [file for file in files if name in file.symbols.exports and not file.elf.is_program]
    is_private = name not in host.symbols.exports and _defines(host, name, linked)
    visible = (file for file in objects[host].scope if name in file.symbols.exports)
    reached = host if is_private else next(visible, None)
    if reached:
        importers = (loaded for loaded in objects.values() if name in loaded.file.symbols.imports)
        used = set(filter(None, (loaded.bindings.provider(name) for loaded in importers)))
        used = used or {file for file in exporters if is_private and file in objects}
        if not used or reached in used:
            return None
        other = min(file.name for file in used)
        reason = f"it would call {what} in {reached.name}, while others use {other}"
        return Obstacle(reason, f"have it take {what} from {other}")
    if exporters:
        other = exporters[0].name
        return Obstacle(f"it cannot see {what} in {other}", f"link it against {other}")
    if library_of(name):
        return None  # a well-known library, which any host can be linked with
    holder = next((file.name for file in files if _defines(file, name, linked)), "")
    reason = f"{what} is hidden in {holder}" if holder else f"no input defines {what}"
    return Obstacle(reason, f"export {what} from a library that it links, or pass its archive too")


def repeated(
    initialised: frozenset[str], host: Binary, process: Process, linked: LinkSymbols
) -> Iterator[Obstacle]:
    """The loaded files that already hold one of the registration's objects."""
    for file in process.objects:
        twice = sorted(common(initialised, file.symbols.exports))
        if twice and file is not host and not _defines(host, twice[0], linked):
            yield Obstacle(
                f"{file.name} already holds {demangled(twice[0])}, whose set-up would repeat",
                f"take that object from {file.name} instead of linking it again",
            )
