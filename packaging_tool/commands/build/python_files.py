"""Put the packages' Python, the project's own and what the build adds, beside the linked files."""

from pathlib import Path

from packaging_tool.base.errors import ConfigError

from .commands import generated_python
from .ninja_file import write_if_changed
from .targets import Project

# An editable install puts these files among the project's own, and this tells them apart later.
_MARK = b"# Put here by packaging-tool's build. The next build replaces this file.\n"


def check_none_is_the_projects(project: Project) -> None:
    for path in filter(_is_code, project.python_files):
        own = project.python_dir / path
        if own.is_file() and not own.read_bytes().endswith(_MARK):
            raise ConfigError(f"{own}: the build makes a file of this name; remove or rename yours")


def _is_code(path: str) -> bool:
    return path.endswith((".py", ".pyi"))


def mirror_python(project: Project, folder: Path, tree: Path) -> None:
    """Make `tree` importable, and clear it of what earlier builds left."""
    added = {path: file for part in project.upstream for path, file in part.files.items()}
    for target in project.targets.values():
        added |= {path: folder / generated_python(target, path) for path in target.python_outputs}
    for path, file in added.items():
        write_if_changed(
            tree / path, file.read_bytes() + (b"\n" + _MARK if _is_code(path) else b"")
        )
    kept = {tree / path for path in (*added, *(target.path for target in project.linked))}
    for package in project.packages:
        for source in (project.python_dir / package).rglob("*"):
            copy = tree / source.relative_to(project.python_dir)
            is_built = source.name.endswith((".so", ".pyc")) and not source.name.startswith("lib")
            if source.is_file() and copy not in kept and not is_built:
                write_if_changed(copy, source.read_bytes())
                kept.add(copy)
    tree.mkdir(exist_ok=True)
    for stale in tree.rglob("*"):
        if stale.is_file() and stale not in kept:
            stale.unlink()
