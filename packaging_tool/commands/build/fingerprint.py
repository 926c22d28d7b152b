"""All that a build's verdict rests on, besides the files that ninja watches."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import packaging_tool

from .ninja_file import Edge, ninja_text
from .python_files import package_files
from .targets import Kind, Project

_VARIABLES = ("LDFLAGS", "NM", "OBJCOPY", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH")
_SYSTEM_LIBRARIES = Path("/etc/ld.so.cache")  # which is written anew whenever one is installed


def fingerprint(project: Project, compiling: Iterable[Edge], site: Path) -> str:
    """Empty if the audit also reads files that are not the project's."""
    settings = project.settings
    has_a_plugin = any(target.kind is Kind.PLUGIN for target in project.linked)
    if settings.neighbours or settings.with_packages or has_a_plugin:
        return ""
    files = [project.table.file, *package_files(project).values(), _SYSTEM_LIBRARIES]
    files += [file for part in project.upstream for file in part.files.values()]
    files += [settings.baseline] if settings.baseline else []
    for folder in site, Path(packaging_tool.__file__).parent:
        files += sorted(path for path in folder.rglob("*") if path.suffix != ".pyc")
    facts: list[object] = [ninja_text(compiling), *map(os.environ.get, _VARIABLES)]
    for file in filter(Path.is_file, files):
        status = file.stat()
        facts.append((os.path.abspath(file), status.st_size, status.st_ctime_ns))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
