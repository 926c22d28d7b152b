"""What to change, in a file that the user can change, without breaking what uses that file."""

from ..elf.hashed import common
from ..elf.names import mangled_scope
from ..facts import Fact
from ..inputs.model import Binary, Role
from ..libraries.catalogue import Library, libraries, library_of
from ..scenarios.plugins import interfaces_of, names_entry
from ..scenarios.scenario import Scenario
from .context import Context


def can_change(file: Binary) -> bool:
    return file.role is Role.MAIN and not file.source.is_the_systems


def separate(
    context: Context,
    scenario: Scenario,
    victim: Binary,
    interposer: Binary,
    library: Library | None,
) -> Fact:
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
) -> Fact | None:
    """Where objects cross between two files, hiding a copy would only hide the mix."""
    if not library or not library.copy or not context.copy_in(file, library):
        return None
    program = scenario.program
    if program and interfaces_of(file) and scenario.process.objects[other].root is program:
        lender = None if other is program else other
        kind = "plugin-links-nothing-or-shared" if lender else "plugin-links-nothing"
        return Fact(kind, file=file, library=library, program=program, other=lender)
    if other.elf.is_program or not context.links(file, other):
        return None
    scopes = list(map(mangled_scope, library.namespaces))
    used = common(file.symbols.imports, other.symbols.exports)
    passes_objects = any(scope in name for name in used for scope in scopes)
    if passes_objects or not can_change(other):
        return Fact("share-one-copy", file=file, other=other, library=library)
    return None


def hide(context: Context, file: Binary, library: Library | None, is_victim: bool = False) -> Fact:
    """Stop a file's copy from being seen, or if others need it, from being taken over."""
    if not can_change(file):
        return Fact("ask-the-maintainers", file=file)
    if file.elf.is_program:
        return Fact("hide-archives", file=file)
    borrowers = context.borrowers(file)
    lent = [user for user, names in borrowers.items() if any(_is_of(library, n) for n in names)]
    if lent or _takes_plugins(context, file):
        kind = "bind-to-itself" if is_victim else "keep-local"
        return Fact(kind, file=file, users=lent or Fact("its-plugins"))
    entries = ["PyInit_*", "PyModExport_*"] if file.entry_points else []
    entries += [interface.entry for interface in interfaces_of(file)]
    if entries and not borrowers:
        return Fact("export-only", file=file, entries=entries)
    if library and library.copy and not entries:
        return Fact("hide-library", file=file, library=library)
    return Fact("export-what-is-used", file=file, users=list(borrowers))


def _is_of(library: Library | None, name: str) -> bool:
    found = library_of(name)
    if not library or not found:
        return False
    family = {library.name, library.copy.part_of if library.copy else ""}
    return found.name in family or bool(found.copy and found.copy.part_of in family - {""})


def _takes_plugins(context: Context, file: Binary) -> bool:
    """A module whose library loads plugins, and that ships one, has declared that interface."""
    held = context.knowledge.copies(file)
    interfaces = [one for name in held for one in libraries()[name].plugins]
    if context.scenarios.is_recorded:  # which shows only the files that this run needed
        return any(names_entry(file, one) for one in interfaces)
    shipped = {one for other in context.files if other is not file for one in interfaces_of(other)}
    return any(one in shipped and names_entry(file, one) for one in interfaces)
