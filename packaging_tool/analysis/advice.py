"""What to change, in a file that the user can change, without breaking what uses that file."""

import posixpath
import re

from packaging_tool.base.wording import some
from packaging_tool.elf.mangling import mangled_scope
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import SITE, Binary, Role
from packaging_tool.known.catalogue import Library, libraries, library_of, matching
from packaging_tool.model.python.source.modules import top_of
from packaging_tool.model.scenarios.plugins import interfaces_of, names_entry
from packaging_tool.model.scenarios.scenario import Scenario

from .context import Context
from .lookups import looked_up_by_name

_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def can_change(file: Binary) -> bool:
    return file.role is Role.MAIN and not file.source.is_the_systems


def separate(
    context: Context,
    scenario: Scenario,
    victim: Binary,
    interposer: Binary,
    library: Library | None,
) -> str:
    """End the binding of `victim`'s references, to its own definitions, to `interposer`."""
    for file, other in ((victim, interposer), (interposer, victim)):
        if can_change(file) and (shared := _share(context, scenario, file, other, library)):
            return shared
    if interposer.elf.is_program and can_change(interposer):
        return hide(context, interposer, library)
    if can_change(victim):
        return hide(context, victim, library, is_victim=True)
    return hide(context, interposer, library)


def _share(
    context: Context, scenario: Scenario, file: Binary, other: Binary, library: Library | None
) -> str | None:
    """Where objects cross between two files, hiding a copy would only hide the mix."""
    if not library or not library.copy or not context.copy_in(file, library):
        return None
    program = scenario.program
    if program and interfaces_of(file) and scenario.process.objects[other].root is program:
        nothing = f"link {file} against no {library} at all"
        if other is program:
            return f"{nothing}: {program} provides it"
        return f"{nothing}, or against the one that {program} uses, {other}"
    if other.elf.is_program or not context.links(file, other):
        return None
    scopes = list(map(mangled_scope, library.namespaces))
    used = common(file.symbols.imports, other.symbols.exports)
    passes_objects = any(scope in name for name in used for scope in scopes)
    if passes_objects or not can_change(other):
        return f"remove the static {library} from the link of {file}, so that it shares {other}'s"
    return None


def hide(context: Context, file: Binary, library: Library | None, is_victim: bool = False) -> str:
    """Stop a file's copy from being seen, or if others need it, from being taken over."""
    if not can_change(file):
        return (
            f"{file} is not among the files that you build: ask its maintainers to hide its "
            "copy, or repair its wheel with `packaging-tool fix`"
        )
    if file.elf.is_program:
        return hide_archives(file)
    if library and _must_share_with_its_program(file, library):
        return f"link {file} against no {library} at all: the program that loads it provides that"
    borrowers = context.borrowers(file)
    family = library.family if library else frozenset()
    lent = [
        user for user, names in borrowers.items() if not family.isdisjoint(map(library_of, names))
    ]
    if lent or _takes_plugins(context, file):
        users = some(lent) if lent else "its plugins"
        link = f"link {file}" if is_victim else f"keep {file} out of the global scope, and link it"
        return f"{link} with `-Wl,-Bsymbolic`; its copy must stay exported for {users}"
    entries = ["PyInit_*", "PyModExport_*"] if file.entry_points else []
    entries += [interface.entry for interface in interfaces_of(file)]
    api = _exports_the_c_api(context, file, library)
    if entries and not borrowers:
        mentioned = context.knowledge.mentioned_in(file.source, top_of(file.location))
        looked_up = looked_up_by_name(context.scenarios.plan, file, mentioned)
        entries += sorted(filter(_PLAIN_NAME.fullmatch, looked_up))
        return (
            f"link {file} with the version script `{{ global: {'; '.join(entries)}; local: *; }};`"
        )
    if library and api and not borrowers:
        scopes = (f"_Z*{mangled_scope(name)}*;" for part in family for name in part.namespaces)
        script = f"{{ local: {' '.join(sorted(scopes))} }};"
        return f"link {file} with the version script `{script}`, which keeps its C API exported"
    if library and library.copy and not entries and not api:
        return f"{hide_archives(file)}, which hides its static {library} and keeps its own symbols"
    used = f", and what {some(list(borrowers))} uses" if borrowers else ""
    return (
        f"link {file} with a version script that exports only its own API{used}; "
        "`packaging-tool fix --version-script` writes one"
    )


def _must_share_with_its_program(file: Binary, library: Library) -> bool:
    """A hidden copy would have registries and type ids that the program never sees."""
    parts = (part for part in library.family if part.registry and part.registry.reader_text)
    return any(interface in part.plugins for part in parts for interface in interfaces_of(file))


def _exports_the_c_api(context: Context, file: Binary, library: Library | None) -> bool:
    """Whether it exports the library's C API, which `--exclude-libs` would hide too."""
    copies = (context.copy_in(file, part) for part in (library.family if library else ()))
    return any(matching(copy.library.c_api, copy.exported) for copy in copies if copy)


def hide_archives(file: Binary) -> str:
    return f"link {file} with `-Wl,--exclude-libs,ALL`"


def _takes_plugins(context: Context, file: Binary) -> bool:
    """A module whose library loads plugins, and that ships one, has declared that interface."""
    held = context.knowledge.copies(file)
    interfaces = [interface for name in held for interface in libraries()[name].plugins]
    if context.scenarios.is_recorded:  # which shows only the files that this run needed
        return any(names_entry(file, interface) for interface in interfaces)
    shipped = {
        interface
        for other in context.files
        if other is not file
        for interface in interfaces_of(other)
    }
    return any(interface in shipped and names_entry(file, interface) for interface in interfaces)


def origin_path(user: Binary, library: Binary) -> str:
    """The search path through which `user` would find the library."""
    start, goal = (str(file.path or f"{SITE}/{file.location}") for file in (user, library))
    relative = posixpath.relpath(posixpath.dirname(goal), posixpath.dirname(start))
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"
