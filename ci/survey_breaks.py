"""Break published wheels as builds really break them, import each, and audit those that fail."""

import os
import random
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from survey_packages import Package, packages_of

from packaging_tool import Severity, audit
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.inputs.reader import open_inputs

MOST_BYTES = 40 << 20  # of a package
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + 64 * b"0" + b"\nsize 1\n"
Changes = dict[str, bytes | None]  # None for a member that is gone


class Trial(NamedTuple):
    """A wheel that does not import, or a whole one that does, and the worst finding it adds."""

    kind: str
    package: str
    file: str
    severity: str


def misspelt(data: bytes, name: str) -> bytes:
    return data.replace(f"{name}\0".encode(), f"{name[:-1]}#\0".encode())


def breaks_of_a_file(name: str, data: bytes) -> Iterator[tuple[str, Changes]]:
    yield "left out", {name: None}
    yield "in lib/", {name: None, f"lib/{Path(name).name}": data}
    yield "cut short", {name: data[: len(data) // 20]}
    yield "empty", {name: b""}
    yield "a Git LFS pointer", {name: POINTER}
    yield "of another machine", {name: data[:18] + b"\xb7\0" + data[20:]}


def breaks_of_a_module(file: Binary, data: bytes) -> Iterator[tuple[str, Changes]]:
    name, stem = file.location, file.location.partition(".")[0]
    yield from breaks_of_a_file(name, data)
    yield "of another Python", {name: None, f"{stem}.cpython-39-x86_64-linux-gnu.so": data}
    yield "named for Windows", {name: None, f"{stem}.pyd": data}
    yield (
        "with the prefix lib",
        {name: None, str(Path(name).with_name(f"lib{file.file_name}")): data},
    )
    yield "without its entry point", {name: misspelt(data, file.entry_points[0])}
    if b"$ORIGIN" in data:
        yield "with the build's search path", {name: data.replace(b"$ORIGIN", b"/build/")}


def breaks_of_a_library(
    file: Binary, data: bytes, users: list[Binary]
) -> Iterator[tuple[str, Changes]]:
    name = file.location
    yield from breaks_of_a_file(name, data)
    yield "a link as text", {name: f"{file.file_name}.0".encode()}
    yield "under another version", {name: None, f"{name}.7": data}
    used = {n for user in users for n in common(user.symbols.imports, file.symbols.exports)}
    if used:
        yield "without a symbol", {name: misspelt(data, max(used, key=lambda n: (len(n), n)))}


def breaks(package: Package, site: Path, loaded: set[str]) -> Iterator[tuple[str, str, Changes]]:
    """Each kind of break, the file that it hits, and what it changes."""
    pick = random.Random(package.name).choice
    with open_inputs([site]) as inputs:
        files = [file for file in inputs[0].binaries if file.location in loaded]
        modules = [file for file in files if file.entry_points]
        libraries = [file for file in files if not file.entry_points]
        if modules:
            file = pick(modules)
            for kind, changes in breaks_of_a_module(file, (site / file.location).read_bytes()):
                yield f"module {kind}", file.name, changes
        if libraries:
            file = pick(libraries)
            data = (site / file.location).read_bytes()
            for kind, changes in breaks_of_a_library(file, data, files):
                yield f"library {kind}", file.name, changes
    if bundled := [name for name in package.files if ".libs/" in name]:
        yield "bundled libraries left out", bundled[0], dict.fromkeys(bundled)
    if nested := sorted({str(Path(name).parent) for name in loaded if name.count("/") > 1}):
        folder = pick(nested)
        members = [name for name in package.files if name.startswith(f"{folder}/")]
        yield "subpackage left out", folder, dict.fromkeys(members)


def findings_of(package: Package, site: Path) -> set[tuple[Severity, str, tuple[str, ...]]]:
    wheel = site.parent / package.wheel_name
    with zipfile.ZipFile(wheel, "w", strict_timestamps=False) as archive:
        for path in filter(Path.is_file, sorted(site.rglob("*"))):
            archive.write(path, path.relative_to(site))
    return {(each.severity, each.rule, each.names) for each in audit([wheel]).findings}


def worst(findings: set[tuple[Severity, str, tuple[str, ...]]]) -> str:
    severities = {severity for severity, _, _ in findings}
    return next((level for level in reversed(Severity) if level in severities), "nothing")


def try_package(package: Package) -> list[Trial]:
    with tempfile.TemporaryDirectory() as scratch:
        whole = package.linked_into(Path(scratch))
        if package.size > MOST_BYTES or not (loaded := package.loaded_by_import(whole)):
            return []
        known = findings_of(package, whole)
        trials = [Trial("whole", package.name, "", worst(known))]
        for kind, file, changes in breaks(package, whole, loaded):
            with tempfile.TemporaryDirectory() as folder:
                site = changed(package.linked_into(Path(folder)), changes)
                if not package.imports(site):
                    new = findings_of(package, site) - known
                    trials.append(Trial(kind, package.name, file, worst(new)))
        return trials


def changed(site: Path, changes: Changes) -> Path:
    for name, data in changes.items():
        (site / name).unlink(missing_ok=True)
        if data is not None:
            (site / name).parent.mkdir(exist_ok=True)
            (site / name).write_bytes(data)
    for folder, _, _ in os.walk(site, topdown=False):
        if not os.listdir(folder):
            os.rmdir(folder)
    return site


def survey(sites: list[Path], only: list[str]) -> list[str]:
    """Prints the table, and returns the disagreements."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        trials = [
            trial for some in pool.map(try_package, packages_of(sites, only)) for trial in some
        ]
    broken = [trial for trial in trials if trial.kind != "whole"]
    tried = Counter(trial.kind for trial in broken)
    caught = Counter(trial.kind for trial in broken if trial.severity == "error")
    warned = Counter(trial.kind for trial in broken if trial.severity == "warning")
    print("| Break | Wheels that do not import | Error | Only a new warning |\n|---|--:|--:|--:|")
    for kind in sorted(tried):
        print(f"| {kind} | {tried[kind]} | {caught[kind]} | {warned[kind]} |")
    print(f"| all | {tried.total():,} | {caught.total():,} | {warned.total():,} |")
    false = [trial for trial in trials if trial.kind == "whole" and trial.severity == "error"]
    print(f"{len(false)} of {len(trials) - len(broken)} whole wheels fail the audit.")
    missed = [trial for trial in broken if trial.severity != "error"]
    return [" ".join(trial) for trial in (*false, *missed)]
