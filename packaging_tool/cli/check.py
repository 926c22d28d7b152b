"""`check-dup-symbols`."""

import argparse
import importlib
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..auditing import run_audit
from ..findings import Report, Severity
from ..gate.baseline import read_baseline, write_baseline
from ..gate.policy import apply_policy, through_gate
from ..gate.settings import FORMATS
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
    options.add_config(parser)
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
    settings = options.settings(arguments)
    options.refuse_overwriting(arguments.paths, arguments.trace, arguments.write_baseline)
    if settings.baseline and not arguments.write_baseline:
        read_baseline(settings.baseline)  # a bad one should fail before the audit's work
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
            settings.sequence,
            settings.require,
            settings.neighbours,
            stack.enter_context(options.progress_bar()),
            confirm,
        )
    if arguments.write_baseline:
        write_baseline(arguments.write_baseline, apply_policy(report, settings))
        settings = replace(settings, baseline=arguments.write_baseline)
    report = through_gate(report, settings)
    fail_on = Severity(settings.fail_on)
    sys.stdout.write(
        _render(report, settings.format, arguments.verbose or fail_on is Severity.NOTE)
    )
    return int(report.fails(fail_on))


def _render(report: Report, form: str, notes: bool) -> str:
    if form == "text":
        return text.render(report, notes, options.wants_colour())
    rendered: str = importlib.import_module(f"..report.{form}", __package__).render(report)
    return rendered
