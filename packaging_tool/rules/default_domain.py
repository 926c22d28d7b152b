"""A library's Python bindings use the nanobind domain that every other such wheel does."""

from collections.abc import Iterator

from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.catalogue import Library, TypeRegistry, libraries
from ..libraries.type_keys import LARGE
from .clash import Clash, Rule
from .context import Context


def check(context: Context) -> Iterator[Clash]:
    if context.scenarios.is_recorded:  # its neighbours are known, and judged as they were
        return
    for (binder, key), files in context.binding_users.items():
        assert binder.types
        for library in libraries().values() if not key else ():
            for file in files if library.default_domain else ():
                if file.role is Role.MAIN and _is_in_it(context, file, library, binder.types):
                    domain, setting = (
                        library.default_domain["name"],
                        library.default_domain["setting"],
                    )
                    yield Clash(
                        Severity.WARNING,
                        Fact("default-domain", library=library, binder=binder, domain=domain),
                        Fact("set-a-domain", setting=setting),
                        {file: Fact("uses-domain", domain=domain)},
                        file.distribution,
                        [domain],
                        library,
                    )


def _is_in_it(context: Context, file: Binary, library: Library, types: TypeRegistry) -> bool:
    if not file.entry_points or not context.knowledge.can_read_code(file):
        return False
    name = library.default_domain["name"]
    assert file.elf.contents
    # Reading a large file's code takes long, so it must first show the bindings' own text.
    text = library.default_domain["marker"] if file.elf.size > LARGE else name
    if file.elf.contents.find(text.encode() + b"\0") is None:
        return False
    return context.knowledge.bound_types(file).domain(types) == name


RULE = Rule("default-domain", 35, check)
