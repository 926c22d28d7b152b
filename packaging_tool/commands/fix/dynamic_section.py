"""Change the names and search paths in a file's dynamic section, which may have to grow."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging_tool.base.errors import PackagingToolError
from packaging_tool.base.signals import deferred


def rewrite_dynamic_section(
    path: Path, label: str, names: Mapping[str, str], search_paths: Sequence[str]
) -> None:
    """Rename its SONAME, `DT_NEEDED` entries and version needs, and add to its search path."""
    try:
        with deferred():  # an exception inside its initialiser would abort the process
            import lief
    except ImportError as error:
        raise PackagingToolError(f"{label}: this repair needs LIEF; install it") from error
    lief.logging.disable()
    binary = lief.ELF.parse(path)
    if binary is None:
        raise PackagingToolError(f"{label}: LIEF cannot read it")
    for entry in binary.dynamic_entries:
        if isinstance(entry, lief.ELF.DynamicEntryLibrary | lief.ELF.DynamicSharedObject):
            entry.name = names.get(str(entry.name), str(entry.name))
    for need in binary.symbols_version_requirement:
        need.name = names.get(need.name, need.name)
    kinds = (lief.ELF.DynamicEntryRunPath, lief.ELF.DynamicEntryRpath)
    existing = [entry for entry in binary.dynamic_entries if isinstance(entry, kinds)]
    for entry, folder in itertools.product(existing, search_paths):
        entry.append(folder)
    if search_paths and not existing:  # a RUNPATH would end the search paths that it inherits
        binary.add(lief.ELF.DynamicEntryRpath(":".join(search_paths)))
    # `Binary.write` reports no error when the disk is full.
    path.write_bytes(binary.write_to_bytes())
