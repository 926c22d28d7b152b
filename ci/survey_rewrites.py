"""Force each kind of `fix`'s rewrites on published libraries, and import what uses them."""

import os
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from survey_packages import Package, packages_of

from packaging_tool.commands.fix.edits import Edits, UnsafeRewriteError
from packaging_tool.commands.fix.loading import LoadRepair
from packaging_tool.commands.fix.rewriting import rewrite
from packaging_tool.elf.symbols import GLOBAL
from packaging_tool.inputs.model import Binary
from packaging_tool.inputs.reader import open_inputs

KINDS = (
    "symbols hidden",
    "symbols protected",
    "stack cleared",
    "renamed in place",
    "renamed, longer",
    "search path added",
)
MOST_BYTES = 40 << 20  # of a package
MOST_FILES = 20  # of a package


def edits_for(kind: str, file: Binary, files: list[Binary], renamed: dict[str, str]) -> Edits:
    own = (name for name in file.symbols.interposable if name not in file.entry_points)
    names = frozenset(name for name in own if file.symbols.definition(name).binding == GLOBAL)
    if kind == "symbols hidden":
        imported = {name for user in files for name in user.symbols.imports}
        return Edits(
            hidden=frozenset(n for n in names - imported if n[:2] == "_Z"), makes_local=True
        )
    if kind == "symbols protected":
        return Edits(protected=names)
    if kind == "stack cleared":
        if refusal := LoadRepair(file).refusal:
            raise UnsafeRewriteError(refusal.rpartition(": ")[2])
        return Edits(clears_stack=True)
    if kind == "search path added":
        return Edits(search_paths=("$ORIGIN/elsewhere",))
    known = (file.elf.soname, *file.elf.needed)
    return Edits(names={old: new for old, new in renamed.items() if old in known})


def new_names(kind: str, files: list[Binary]) -> dict[str, str]:
    """For the libraries that auditwheel has bundled, which nothing opens by name."""
    names = [file.file_name for file in files if ".libs/lib" in file.location]
    if kind == "renamed in place":
        return {name: f"new{name[3:]}" for name in names}
    return {name: f"longer-{name}" for name in names} if kind == "renamed, longer" else {}


def try_kind(
    package: Package, kind: str, files: list[Binary], chosen: list[Binary]
) -> Iterator[tuple[str, str, str]]:
    """The kind, what became of a file, and the file's name or the cause of a refusal."""
    renamed, done = new_names(kind, files), []
    with tempfile.TemporaryDirectory() as scratch:
        site = package.linked_into(Path(scratch))
        for file in files if renamed else chosen:
            target, rewritten = site / file.location, Path(scratch, "rewritten")
            try:
                edits = edits_for(kind, file, files, renamed)
                if edits in (Edits(), Edits(makes_local=True)):
                    continue
                rewrite(file.elf, edits, target, rewritten)
            except UnsafeRewriteError as error:
                yield kind, "refused", f"{file}: {error}"
                if renamed:
                    return  # as `fix` would write nothing
                continue
            rewritten.replace(target)
            done.append(file)
        for file in files:
            if file.file_name in renamed:
                path = site / file.location
                path.rename(path.with_name(renamed[file.file_name]))
        if done:
            works = package.imports(site, [file.location for file in chosen if file.entry_points])
            for file in filter(chosen.__contains__, done):
                yield kind, "imports" if works else "BROKEN", file.name


def try_package(package: Package) -> list[tuple[str, str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        site = package.linked_into(Path(scratch))
        if package.size > MOST_BYTES:
            return []
        with open_inputs([site]) as inputs:
            files = [file for file in inputs[0].binaries if not file.elf.is_program]
            modules = [file.location for file in files if file.entry_points]
            modules = random.Random(package.name).sample(modules, min(len(modules), MOST_FILES))
            loaded = package.loaded_by_import(site, modules)
            chosen = [file for file in files if file.location in loaded]
            chosen = random.Random(package.name).sample(chosen, min(len(chosen), MOST_FILES))
            return [
                row for kind in KINDS if chosen for row in try_kind(package, kind, files, chosen)
            ]


def survey(sites: list[Path], only: list[str]) -> list[str]:
    """Prints the table, and returns what was broken."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        rows = [row for some in pool.map(try_package, packages_of(sites, only)) for row in some]
    counts = Counter((kind, outcome) for kind, outcome, _ in rows)
    print("| Rewrite | Still imports | Refused | Broken |\n|---|--:|--:|--:|")
    for kind in KINDS:
        cells = (counts[kind, outcome] for outcome in ("imports", "refused", "BROKEN"))
        print(f"| {kind} | {' | '.join(map(str, cells))} |")
    print(len({name for _, outcome, name in rows if outcome == "imports"}), "different libraries")
    for kind, outcome, text in rows:
        if outcome == "refused":
            print(f"refused, {kind}: {text}")
    return [f"broken, {kind}: {name}" for kind, outcome, name in rows if outcome == "BROKEN"]
