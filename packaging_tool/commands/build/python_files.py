"""Put the packages' Python, the project's own and what the build adds, beside the linked files."""

from pathlib import Path

from packaging_tool.base.errors import ConfigError

from .commands import generated_python
from .ninja_file import write_if_changed
from .targets import Project


def check_none_is_the_projects(project: Project) -> None:
    for path in project.python_files:
        own = project.python_dir / path
        if path.endswith((".py", ".pyi")) and own.is_file():
            raise ConfigError(f"{own}: the build makes a file of this name; remove or rename yours")


def package_files(project: Project) -> dict[str, Path]:
    """The project's own files in its packages, by where each is installed."""
    built = {*project.python_files, *(target.path for target in project.linked)}
    found = {}
    for package in project.packages:
        for source in sorted((project.python_dir / package).rglob("*")):
            place = source.relative_to(project.python_dir).as_posix()
            is_built = source.name.endswith((".so", ".pyc")) and not source.name.startswith("lib")
            if source.is_file() and place not in built and not is_built:
                found[place] = source
    return found


def mirror_python(project: Project, tree: Path) -> None:
    """Make `tree` importable, and clear it of what earlier builds left."""
    files = package_files(project)
    files |= {path: file for part in project.upstream for path, file in part.files.items()}
    for target in project.targets.values():
        for path in target.python_outputs:
            files[path] = project.folder / generated_python(target, path)
    for path, file in files.items():
        write_if_changed(tree / path, file.read_bytes())
    kept = {tree / path for path in (*files, *(target.path for target in project.linked))}
    tree.mkdir(exist_ok=True)
    for stale in tree.rglob("*"):
        if stale.is_file() and stale not in kept:
            stale.unlink()
