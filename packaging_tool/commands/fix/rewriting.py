"""Rewrite one file, changing as little as will do, and prove the result."""

import shutil
from contextlib import suppress
from pathlib import Path

from packaging_tool.elf.file import ElfFile

from .dynamic_section import grow_dynamic_section
from .edits import Edits, UnsafeRewriteError
from .patching import clear_stack, patch_names, patch_symbols
from .proof import prove


def rewrite(elf: ElfFile, edits: Edits, original: Path, target: Path) -> None:
    """`original` is the whole file. Raises `UnsafeRewriteError` with the cause."""
    names_fit = all(len(old.encode()) == len(new.encode()) for old, new in edits.names.items())
    if not edits.names and not edits.search_paths:
        _attempt(elf, edits, original, target, grows=False)
        return
    if names_fit and not edits.search_paths:
        with suppress(UnsafeRewriteError):  # another string may share the bytes of a name
            _attempt(elf, edits, original, target, grows=False)
            return
    _attempt(elf, edits, original, target, grows=True)


def _attempt(elf: ElfFile, edits: Edits, original: Path, target: Path, grows: bool) -> None:
    shutil.copyfile(original, target)
    with target.open("rb+") as copy:
        patch_symbols(elf, edits, copy)
        if edits.clears_stack:
            clear_stack(elf, copy)
        if edits.names and not grows:
            patch_names(elf, edits.names, copy)
    if grows:
        grow_dynamic_section(target, edits)
    prove(original, target, edits)
