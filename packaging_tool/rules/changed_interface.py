"""A release breaks what was linked against the last one. Raised when two releases are compared."""

import os
from collections.abc import Iterator

from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.wording import count, some_symbols
from packaging_tool.elf.symbols import GLOBAL
from packaging_tool.inputs.model import Binary, Input
from packaging_tool.inputs.tags import oldest_glibc
from packaging_tool.known.catalogue import library_of

RULE = Rule("changed-interface", is_always_shown=True)

# Linkers export these of their own accord, and differ in which.
_LINKERS_OWN = (
    "_init",
    "_fini",
    "_end",
    "_edata",
    "_etext",
    "__bss_start",
    "__bss_start__",
    "__bss_end__",
    "_bss_end__",
    "__end__",
)


def changes(old: Input, new: Input) -> Iterator[Problem]:
    before = {
        (file.elf.soname, file.elf.abi): file for file in old.binaries if _is_linked_by_name(file)
    }
    for file in filter(_is_linked_by_name, new.binaries):
        former = before.get((file.elf.soname, file.elf.abi))
        if former and (lost := _lost(former, file)):
            yield Problem(
                rule=RULE,
                harm=Harm.RISKY,
                what=f"{file.elf.soname} keeps its SONAME and loses "
                f"{count(len(lost), 'export')}, "
                f"so what was linked against {former.release or old.label} may not load",
                fix="export them again, or give the library a new SONAME",
                files={file: f"no longer exports {some_symbols(lost)}"},
                names=lost,
                cause=(file.elf.soname, *lost),
                inputs=[new.label],
            )
    was, now = oldest_glibc(old), oldest_glibc(new)
    if was and now and now > was:
        yield Problem(
            rule=RULE,
            harm=Harm.HARMLESS,
            what="the oldest glibc that {} supports has risen from {}.{} to {}.{}".format(
                new.distribution, *was, *now
            ),
            fix="none needed if that is meant; on older systems an installer takes an older "
            "release or the sdist",
            cause=(new.distribution, was, now),
            inputs=[new.label],
        )


def first_release(wheel: Input) -> Problem:
    return Problem(
        rule=RULE,
        harm=Harm.HARMLESS,
        what=f"{wheel.distribution} has no last release to compare with: the index has no wheel "
        f"of one before {wheel.version}. All findings count as new",
        cause=wheel.distribution,
        inputs=[wheel.label],
    )


def dropped_build(old: Input, is_a_hole: bool) -> Problem:
    """It `is_a_hole` in the matrix if both its Python and its platform are still built for."""
    build = os.path.basename(old.label).removesuffix(".whl").split("-", 2)[-1]
    return Problem(
        rule=RULE,
        harm=Harm.RISKY if is_a_hole else Harm.HARMLESS,
        what=f"{old.distribution} {old.version} had a wheel for {build}, and this release has none",
        fix="build it again, or its users get an older release or the sdist; none needed if it "
        "was dropped on purpose, or is built in another job",
        names=[build],
        cause=("dropped", old.distribution),
    )


def _is_linked_by_name(file: Binary) -> bool:
    return bool(file.elf.soname) and not file.entry_points and not file.elf.is_program


def _lost(old: Binary, new: Binary) -> list[str]:
    providers = _with_dependencies(new)
    candidates = (name for name in old.symbols.exports if name not in old.symbols.hidden)
    gone = (name for name in candidates if not _is_kept(old, providers, name))
    return sorted(name for name in gone if _is_api(old, new, name))


def _is_kept(old: Binary, providers: list[Binary], name: str) -> bool:
    """Whether a reference that was linked against `old` still finds the name, in its version."""
    offered = {version for file in providers for version in _versions_of(file, name)}
    if not offered:
        return False
    return "" in offered or _versions_of(old, name) - {""} <= offered


def _versions_of(file: Binary, name: str) -> set[str]:
    symbols = file.symbols
    if name not in symbols.exports:
        return set()
    indexes = [symbols.exports[name], *symbols.other_versions.get(name, ())]
    return {version for version, _ in symbols.versions(indexes)}


def _with_dependencies(file: Binary) -> list[Binary]:
    """The file and the libraries of its input that it needs, to which a symbol may have moved."""
    by_name = {
        name: other
        for other in file.source.binaries
        for name in (other.elf.soname, other.file_name)
    }
    found = [file]
    for user in found:
        for name in user.elf.needed:
            if name in by_name and by_name[name] not in found:
                found.append(by_name[name])
    return found


def _is_api(old: Binary, new: Binary, name: str) -> bool:
    if name in _LINKERS_OWN or name in old.elf.defined_versions or name in new.symbols.made_local:
        return False
    if name.startswith("_Z") and old.symbols.definition(name).binding != GLOBAL:
        return False  # each user of a template or an inline function has its own instance
    library = library_of(name)
    return not library or library.name.lower() in old.elf.soname.lower()  # else it was linked in
