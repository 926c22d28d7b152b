"""The project's files that its build reads, which an sdist must hold."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging_tool.base.errors import BuildError, ConfigError

from .commands import Commands
from .mlir_source import LICENCE, NATIVE, VERSION_FILE
from .ninja_file import Edge
from .runner import Log, run_ninja
from .sharing import Sharing
from .targets import Project
from .toolchain import Toolchain, output_of

# These go in even if this machine's compiler does not read them, since another's may.
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".def", ".ipp", ".tcc", ".td")


def source_files(project: Project, warn: Log) -> list[str]:
    """Relative to the project. Raises an error for one that lies outside it."""
    upstream = [part.folder for part in project.upstream]
    sources = (source for target in project.targets.values() for source in target.sources)
    files = {
        source
        for source in sources
        if source.is_absolute() and not any(map(source.is_relative_to, upstream))
    }
    _refuse_outside(project, [*sorted(files), *_relative_folders(project)])
    around = list(_files_around(project, files))
    files.update(path for path in around if path.suffix in _HEADERS)
    try:
        files.update(_read_by_the_compiler(project, warn))
    except BuildError as error:
        warn(f"the sdist gets every file beside the sources, as they cannot be scanned: {error}")
        files.update(around)
    named = (*project.train, str(project.settings.baseline or ""))
    files.update(project.root / name for name in named if os.path.isfile(project.root / name))
    for folder in upstream:
        trees = (path for name in (NATIVE, "python") for path in (folder / name).rglob("*"))
        files.update(filter(Path.is_file, [*trees, folder / LICENCE, folder / VERSION_FILE]))
    return sorted(
        {os.path.relpath(path, project.root) for path in files if _is_inside(project, path)}
    )


def _is_inside(project: Project, path: Path) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(project.root)


def _refuse_outside(project: Project, paths: Iterable[Path]) -> None:
    for path in paths:
        if not _is_inside(project, path):
            raise ConfigError(
                f"{os.path.relpath(path, project.root)} is outside the project, so an sdist "
                "cannot hold it; move it in, or link to it from inside"
            )


def _relative_folders(project: Project) -> list[Path]:
    """An absolute `include-dirs` or `mlir-source` is the machine's, like the compiler."""
    tables = [project.table, *(target.table for target in project.targets.values())]
    folders = [name for table in tables for name in table.strings("include-dirs")]
    folders += [part.table.get("mlir-source", "") for part in project.upstream]
    return [project.root / name for name in folders if not os.path.isabs(name)]


def _include_folders(project: Project) -> list[Path]:
    flags = [project.flags, *(target.flags for target in project.targets.values())]
    return [folder for each in flags for folder in each.include_dirs]


def _files_around(project: Project, sources: set[Path]) -> Iterator[Path]:
    for folder in {*(source.parent for source in sources), *_include_folders(project)}:
        if _is_inside(project, folder):
            found = folder.glob("*") if folder == project.root else folder.rglob("*")
            yield from filter(Path.is_file, found)


def _read_by_the_compiler(project: Project, log: Log) -> list[Path]:
    """Runs TableGen and the preprocessor, and asks ninja which files they opened."""
    toolchain, folder = Toolchain(project), project.folder.with_name(".sdist")
    folder.mkdir(parents=True, exist_ok=True)
    edges = Commands(project, toolchain, Sharing(project), folder).compiling()
    scanning = [
        _preprocessing(edge)
        for edge in edges
        # Only a binding library's own source is named by an absolute path.
        if edge.rule != "archive" and not os.path.isabs(edge.inputs[0])
    ]
    run_ninja(toolchain.ninja, folder, scanning, ["--quiet"], log)
    (folder / "compile_commands.json").unlink()
    rows = output_of([toolchain.ninja, "-C", str(folder), "-t", "deps"]).splitlines()
    (folder / "build.ninja").unlink()  # or this would be taken for a build tree
    read = {Path(os.path.normpath(folder / row[4:])) for row in rows if row.startswith("    ")}

    searched = (word[2:] for edge in scanning for word in edge.words if word.startswith("-I/"))
    machines = [*map(Path, searched), *(part.folder for part in project.upstream)]
    machines += [path for path in _include_folders(project) if not _is_inside(project, path)]

    own = sorted(path for path in read if not any(map(path.is_relative_to, [folder, *machines])))
    _refuse_outside(project, own)
    return own


def _preprocessing(edge: Edge) -> Edge:
    """It then leaves the system's headers out of its list, and writes only its macros."""
    changes = {"-MD": ["-MMD"], "-c": ["-E", "-dM"]}
    return replace(edge, words=[new for word in edge.words for new in changes.get(word, [word])])
