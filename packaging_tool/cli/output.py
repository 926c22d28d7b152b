"""Where results go. No output replaces an input, and each is written whole or not at all."""

import importlib
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from packaging_tool.base.atomic import check_replaceable
from packaging_tool.base.errors import ConfigError, PackagingToolError
from packaging_tool.base.findings import Report
from packaging_tool.elf.header import MAGIC
from packaging_tool.inputs.model import is_python, real_path
from packaging_tool.inputs.prefixes import folders_of_interpreter
from packaging_tool.report import text


def refuse_overwriting(inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]) -> None:
    """Asked before any work is done."""
    paths = [Path(path) for path in inputs if path]
    given = {real_path(other) for path in paths for other in (path, *folders_of_interpreter(path))}
    taken: set[Path] = set()
    for output in filter(None, outputs):
        real = check_replaceable(output)
        is_inside = not given.isdisjoint((*real.parents, *real_path(output.parent / "_").parents))
        if real in given or (is_inside and _is_read_as_input(real)):
            raise ConfigError(f"{output}: is an input, and would be overwritten")
        if real in taken:
            raise ConfigError(f"{output}: is named for two outputs")
        taken.add(real)


def refuse_replacing_code(outputs: Iterable[Path | None]) -> None:
    """For a command whose inputs are known only once it has run."""
    for output in filter(None, outputs):
        if _is_read_as_input(real_path(output)):
            raise ConfigError(f"{output}: may be an input, and would be overwritten")


def _is_read_as_input(path: Path) -> bool:
    if not path.is_file():
        return False
    names = (".whl", ".zip", ".a", ".ninja", "RECORD", "link.txt", "CMakeCache.txt")
    if path.name.endswith(names) or is_python(path.name) or path.parent.name == "conda-meta":
        return True
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def show(result: str) -> None:
    if not sys.stdout:
        raise PackagingToolError("standard output is closed")
    sys.stdout.write(result)


def wants_colour(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty() and not os.environ.get("NO_COLOR"))


def rendered(report: Report, form: str, verbose: bool, stream: TextIO | None = None) -> str:
    """For a `stream` that is a terminal, text is coloured and wrapped."""
    if form == "text":
        width = shutil.get_terminal_size().columns if stream and stream.isatty() else 0
        return text.render(report, verbose, wants_colour(stream), width)
    result: str = importlib.import_module(f"..report.{form}", __package__).render(report)
    return result
