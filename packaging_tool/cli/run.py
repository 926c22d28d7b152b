"""`packaging-tool run`."""

import argparse
import sys
from collections.abc import Sequence

from packaging_tool.auditing.gate import Gate
from packaging_tool.base.atomic import write_text
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import Severity

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_report(parser)
    options.add_trace(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    parser.epilog = (
        "The report goes to stderr. Exit status: 1 for a finding; else the command's own; "
        "2 if it could not be started or recorded."
    )


def parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    """The command's own options are not ours."""
    arguments = parser.parse_args(words)
    if arguments.command[:1] == ["--"]:
        del arguments.command[0]
    if not arguments.command:
        parser.error("a command is required, after --")
    return arguments


def run(arguments: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise InputError("`run` reads glibc's loader log, and so works only on Linux")
    from packaging_tool.commands.run.explaining import explain_run

    settings = options.settings(arguments)
    inputs = [arguments.config or "pyproject.toml", settings.baseline]
    output.refuse_overwriting(inputs, [arguments.output, arguments.trace])
    output.refuse_replacing_code([arguments.output, arguments.trace])
    gate = Gate.of(settings)  # a bad baseline should fail before the command runs
    with options.traced(arguments.trace):
        report, status = explain_run(arguments.command, gate)
    fail_on = Severity(settings.fail_on)
    verbose = arguments.verbose or fail_on is Severity.NOTE
    if arguments.output:
        write_text(arguments.output, output.rendered(report, settings.format, verbose))
    else:
        sys.stderr.write(output.rendered(report, settings.format, verbose, sys.stderr))
    if report.fails(fail_on):
        return 1
    return status if status >= 0 else 128 - status
