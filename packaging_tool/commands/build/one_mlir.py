"""Keep one MLIR in a process: the C API library holds it for all that depend on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from .graph import closure, contents
from .targets import Kind, Project, Target


def c_api_of(project: Project, target: Target, hosts: Mapping[str, str]) -> Target | None:
    """The library that holds the target's MLIR. Of several, the one that the others depend on."""
    if target.kind is Kind.PLUGIN:
        return None
    parts = contents(project, target, hosts).chains
    libraries = (library for part in parts for library in closure(project, part))
    candidates = [
        library for library in libraries if library is not target and _is_c_api(project, library)
    ]
    return next((library for library in candidates if not c_api_of(project, library, {})), None)


def _is_c_api(project: Project, target: Target) -> bool:
    if target.kind is not Kind.SHARED:
        return False
    named = (name for part in contents(project, target, {}).chains for name in part.mlir)
    has_c_api = any(name.removeprefix("MLIR").startswith("CAPI") for name in named)
    exports_it = any(name.startswith("mlir") and "::" not in name for name in target.exports)
    return target.is_c_api or has_c_api or exports_it


def borrowers(project: Project, library: Target, hosts: Mapping[str, str]) -> list[Target]:
    return [target for target in project.linked if c_api_of(project, target, hosts) is library]


def prebuilt_parts(project: Project, target: Target, hosts: Mapping[str, str]) -> list[Target]:
    """The targets whose `llvm` and `mlir` lists are linked into this one, as far as they are."""
    if target.kind is Kind.PLUGIN:
        return []
    parts = list(contents(project, target, hosts).chains)
    if c_api_of(project, target, hosts):
        parts = [replace(part, mlir=()) for part in parts]
    for borrower in borrowers(project, target, hosts):
        parts += (replace(part, llvm=()) for part in contents(project, borrower, hosts).chains)
    return [part for part in parts if part.llvm or part.mlir]


def moves(project: Project, hosts: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each target that names MLIR libraries, and does not get its own copy."""
    for target in project.linked:
        parts = contents(project, target, hosts).chains
        names = dict.fromkeys(name.removeprefix("MLIR") for part in parts for name in part.mlir)
        if names and (library := c_api_of(project, target, hosts)):
            yield f"{target.name}: '{library.name}' links MLIR's {', '.join(names)} for it"
