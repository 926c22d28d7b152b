"""Editable installs, which import from a tree of links to the sources and to the last build.

So a file finds its neighbours where it would in the wheel, and nothing is copied into the sources.
"""

import os
import sysconfig
from pathlib import Path

from . import editable_finder
from .ninja_file import write_if_changed
from .python_files import package_files
from .targets import Project


def _tree(project: Project) -> Path:
    return project.folder.with_name(f"editable-{sysconfig.get_config_var('SOABI')}")


def point_at(project: Project, site: Path) -> None:
    tree = _tree(project)
    files = package_files(project) | {path: site / path for path in project.installed}
    wanted = {tree / path: file for path, file in files.items()}
    for link in list(filter(Path.is_symlink, tree.rglob("*"))):
        if wanted.get(link) != link.readlink():
            link.unlink()
    for link, file in wanted.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
    for folder, _, _ in os.walk(tree, topdown=False):
        if not os.listdir(folder):  # it would be imported as a namespace package
            os.rmdir(folder)
    write_if_changed(tree / editable_finder.BUILD_TYPE_FILE, project.build_type.encode())


def files_to_install(project: Project) -> dict[str, str]:
    """The text of each file that the editable wheel puts into site-packages."""
    module = f"_{project.identifier}_native_editable"
    arguments = {
        "project": str(project.root),
        "sources": str(project.python_dir),
        "tree": str(_tree(project)),
        "packages": sorted({path.split("/")[0].split(".")[0] for path in project.installed}),
        "rebuilds": project.rebuilds_on_import,
    }
    source = Path(editable_finder.__file__).read_text(encoding="utf-8")
    return {
        f"{module}.py": f"{source}\n\nFinder(**{arguments!a}).install()\n",
        f"{module}.pth": f"import {module}\n",
    }
