"""A library's Python bindings use the nanobind domain that every other such wheel does."""

import itertools
from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.analysis.type_keys import LARGE
from packaging_tool.elf.code.calls import can_read_code
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import Library, TypeRegistry, libraries

RULE = Rule("default-domain")


def check(context: Context) -> Iterator[Problem]:
    if context.scenarios.is_recorded:  # its neighbours are known, and judged as they were
        return
    with_a_default = [library for library in libraries().values() if library.default_domain]
    for (types, plain_key), files in context.binding_users.items():
        if plain_key:
            continue
        for library, file in itertools.product(with_a_default, files):
            if file.role is Role.MAIN and _is_in_it(context, file, library, types):
                domain, setting = library.default_domain["name"], library.default_domain["setting"]
                yield Problem(
                    rule=RULE,
                    harm=Harm.RISKY,
                    what=f"{library}'s Python bindings use the default {types.library} domain "
                    f"'{domain}': importing them beside any other wheel that does will abort",
                    fix=f"configure with `-D{setting}=NAME`, with a name of the project's own",
                    files={file: f"starts its module in the domain '{domain}'"},
                    cause=file.distribution,
                    names=[domain],
                    library=library,
                )


def _is_in_it(context: Context, file: Binary, library: Library, types: TypeRegistry) -> bool:
    if not file.entry_points or not can_read_code(file.elf):
        return False
    name = library.default_domain["name"]
    # Reading a large file's code takes long, so it must first show the bindings' own text.
    text = library.default_domain["marker"] if file.elf.size > LARGE else name
    if not file.elf.has_text(f"{text}\0"):
        return False
    return context.knowledge.bound_types(file).domain(types) == name
