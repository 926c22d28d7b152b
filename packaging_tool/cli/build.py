"""`packaging-tool build`."""

import argparse
import sys
from pathlib import Path

from packaging_tool.commands.build.build import build
from packaging_tool.commands.build.config import FAIL_ON, load_project
from packaging_tool.commands.build.outcome import outcome_text, statistics_text

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", type=Path, default=Path(), metavar="PROJECT", help="default: here")
    add("--fail-on", choices=FAIL_ON, help="the mildest finding that fails the build (error)")
    add("-j", "--jobs", type=int, help="how many commands to run at once")
    add(
        "--pgo", action="store_true", help="build instrumented, train, and rebuild with the profile"
    )
    add("--bolt", action="store_true", help="train, then lay out the linked code with llvm-bolt")
    add("--stats", action="store_true", help="then show each target's record over all builds")
    options.add_trace(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(arguments.project)
    output.refuse_overwriting([project.table.file, project.root], [arguments.trace])
    with options.traced(arguments.trace):
        outcome = build(project, _log, arguments.pgo, arguments.jobs, arguments.bolt)
    output.show(outcome_text(outcome, output.wants_colour(sys.stdout)))
    if arguments.stats:
        output.show(statistics_text(outcome.statistics))
    return int(outcome.fails(arguments.fail_on or project.fail_on))


def _log(line: str) -> None:
    sys.stderr.write(f"{line}\n")
