"""`packaging-tool fix`."""

import argparse
from pathlib import Path

from packaging_tool.auditing.gate import Gate
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.findings import Severity
from packaging_tool.commands.fix.fixing import Request, fix
from packaging_tool.commands.fix.outcome import as_text
from packaging_tool.report.escaping import line

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("wheels", nargs="+", type=Path, metavar="WHEEL")
    add("--out", type=Path, metavar="FOLDER", help="where to write every wheel, changed or not")
    add("--dry-run", action="store_true", help="show the plan and write nothing")
    add("--version-script", action="store_true", help="write linker scripts instead of wheels")
    add("--warnings", action="store_true", help="also end the warnings that hiding or renaming can")
    options.add_sequence(parser)
    options.add_neighbours(parser)
    options.add_config(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.out and not arguments.dry_run:
        raise ConfigError("--out FOLDER is required, unless --dry-run is given")
    settings = options.settings(arguments)
    with options.progress_bar(always=True) as progress:
        request = Request(
            arguments.wheels,
            None if arguments.dry_run else arguments.out,
            Gate.of(settings),
            Severity.WARNING if arguments.warnings else Severity.ERROR,
            arguments.version_script,
            lambda task, done, total: progress(line(task), done, total) if progress else None,
        )
        fixed = fix(request)
    output.show(as_text(fixed, request.goal, request.scripts, is_dry_run=not request.out))
    return int(fixed.has_failed)
