"""`check-dup-symbols`."""

import argparse
import importlib
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..auditing import run_audit
from ..findings import Report, Severity
from ..gate.baseline import read_baseline, without_known, write_baseline
from ..gate.policy import apply_policy
from ..gate.settings import FORMATS, load_settings
from ..report import text
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_paths(parser)
    options.add_sequence(parser)
    options.add_neighbours(parser)
    add(
        "--require",
        action="append",
        metavar="TEXT",
        help="a symbol or string that must be in a file that the import loads (repeatable)",
    )
    add("--format", choices=FORMATS, help="default: text")
    add("--fail-on", choices=list(map(str, Severity)), help="the mildest failing severity (error)")
    add("-v", "--verbose", action="store_true", help="also print notes")
    add("--config", type=Path, metavar="FILE", help="default: ./pyproject.toml")
    add("--baseline", type=Path, metavar="FILE", help="report only findings that FILE lacks")
    add("--write-baseline", type=Path, metavar="FILE", help="accept today's findings into FILE")
    add(
        "--confirm",
        action="store_true",
        help="load each error's order in a subprocess. This RUNS the wheels' code",
    )
    add("--python", default=sys.executable, help="the interpreter for --confirm")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for each load (120)")
    options.add_trace(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(arguments.config)
    options.refuse_overwriting(arguments.paths, arguments.trace, arguments.write_baseline)
    baseline_path = arguments.baseline or settings.baseline
    baseline = (
        read_baseline(baseline_path) if baseline_path and not arguments.write_baseline else {}
    )
    with ExitStack() as stack:
        stack.enter_context(options.traced(arguments.trace))
        confirm = None
        if arguments.confirm:
            from ..confirm import Confirmer

            scratch = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="packaging-tool-"))
            )
            confirm = Confirmer(scratch, arguments.python, arguments.timeout).confirm
        report = run_audit(
            arguments.paths,
            arguments.sequence or settings.sequence,
            arguments.require or settings.require,
            arguments.neighbours or settings.neighbours,
            stack.enter_context(options.progress_bar()),
            confirm,
        )
    report = apply_policy(report, settings)
    if arguments.write_baseline:
        write_baseline(arguments.write_baseline, report)
        baseline = read_baseline(arguments.write_baseline)
    report = without_known(report, baseline)
    fail_on = Severity(arguments.fail_on or settings.fail_on)
    notes = arguments.verbose or fail_on is Severity.NOTE
    sys.stdout.write(_render(report, arguments.format or settings.format, notes))
    return int(report.fails(fail_on))


def _render(report: Report, form: str, notes: bool) -> str:
    if form == "text":
        return text.render(report, notes, options.wants_colour())
    rendered: str = importlib.import_module(f"..report.{form}", __package__).render(report)
    return rendered
