"""Options and output that several commands share."""

import argparse
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from packaging_tool.auditing.settings import FORMATS, Settings, load_settings
from packaging_tool.base import tracing
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Import, Load, parse_load
from packaging_tool.inputs.model import Progress
from packaging_tool.inputs.packages.index import RESOLUTIONS, Index

_QUIET_SECONDS = 0.4  # a job that ends sooner shows no bar, and does not pay for importing one


def add_paths(parser: argparse.ArgumentParser, number: str = "+") -> None:
    parser.add_argument(
        "paths", nargs=number, metavar="PATH", help="wheels, folders, libraries or programs"
    )


def add_packages(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("packages by name, which uv fetches from the network")
    add = group.add_argument
    add(
        "--package",
        dest="packages",
        action="append",
        default=[],
        metavar="SPEC",
        help="a package such as 'torch<3', with its dependencies (repeatable)",
    )
    add(
        "-r",
        "--requirements",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a requirements file, a pyproject.toml or a lock file (repeatable)",
    )
    for name in "extra", "group":
        add(
            f"--{name}",
            dest=f"{name}s",
            action="append",
            default=[],
            metavar="NAME",
            help=f"also this {name} of the project that -r names (repeatable)",
        )
    add("--resolution", choices=RESOLUTIONS, default="", help="which end of a declared range")
    add("--index-url", default="", metavar="URL", help="default: as uv or pip is configured")
    add(
        "--find-links",
        action="append",
        default=[],
        metavar="PATH",
        help="also look among these wheels (repeatable)",
    )
    add("--no-index", action="store_true", help="look only there")
    add("--offline", action="store_true", help="use only what is in uv's cache")
    add("--python-version", default="", metavar="X.Y", help="default: this Python's")
    add(
        "--platform",
        default="",
        metavar="TAG",
        help="such as manylinux_2_28_aarch64; default: this machine",
    )
    return group


def index(arguments: argparse.Namespace) -> Index:
    return Index(
        url=arguments.index_url,
        find_links=arguments.find_links,
        no_index=arguments.no_index,
        offline=arguments.offline,
        python_version=arguments.python_version,
        platform=arguments.platform,
        resolution=arguments.resolution,
    )


def add_sequence(parser: argparse.ArgumentParser) -> None:
    shared: dict[str, Any] = {"dest": "sequence", "action": "append"}
    parser.add_argument(
        "--import",
        type=Import,
        metavar="MODULE",
        help="with --load, state one sequence in place of the inferred ones (repeatable)",
        **shared,
    )
    parser.add_argument(
        "--load",
        type=_load,
        metavar="FILE[:MODE]",
        help="dlopen an input file; MODE is local (the default), global or deepbind",
        **shared,
    )


def _load(text: str) -> Load:
    try:
        return parse_load(text)
    except ConfigError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_neighbours(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--with",
        dest="neighbours",
        type=Path,
        action="append",
        metavar="PATH",
        help="a wheel or environment that shares the process but is not judged (repeatable)",
    )


def add_systems(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--system",
        dest="systems",
        type=Path,
        action="append",
        metavar="SYSTEM",
        help="judge on this root folder or saved image; with no other input, audit it (repeatable)",
    )


def add_report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=FORMATS, help="default: text")
    add("--output", type=Path, metavar="FILE", help="write the report to FILE")
    add("--fail-on", choices=list(map(str, Severity)), help="the mildest failing severity (error)")
    add("-v", "--verbose", action="store_true", help="also print notes, and all of the evidence")
    add_config(parser)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="default: ./pyproject.toml")


def settings(arguments: argparse.Namespace) -> Settings:
    """The configured settings, with those that flags override replaced."""
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(Settings)}
    return replace(load_settings(arguments.config), **{k: v for k, v in flags.items() if v})


def add_trace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write a trace for Perfetto")


def traced(path: Path | None) -> AbstractContextManager[None]:
    return tracing.recording(path) if path else nullcontext()


@contextmanager
def progress_bar(always: bool = False) -> Iterator[Progress | None]:
    """A bar on a terminal. Elsewhere nothing, or with `always` a line for each new task."""
    started, lock = time.monotonic(), threading.Lock()
    bars: list[Any] = []
    announced: set[str] = set()

    def announce(task: str, done: int, total: int) -> None:
        if task not in announced:
            announced.add(task)
            sys.stderr.write(f"{task}\n")

    def show(task: str, done: int, total: int) -> None:
        if time.monotonic() - started < _QUIET_SECONDS:
            return
        with lock:
            if not bars:
                bars.append(stack.enter_context(_new_bar()))
            bars[0].update(0, description=task, completed=done, total=total)

    with ExitStack() as stack:
        yield show if sys.stderr.isatty() else announce if always else None


def _new_bar() -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    bar.add_task("")
    return bar
