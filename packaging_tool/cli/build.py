"""`packaging-tool build`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from packaging_tool.commands.build.build import build
from packaging_tool.commands.build.config import FAIL_ON, load_project
from packaging_tool.commands.build.outcome import outcome_text, statistics_text
from packaging_tool.commands.build.targets import BuildType

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", type=Path, default=Path(), metavar="PROJECT", help="default: here")
    add("--fail-on", choices=FAIL_ON, help="the mildest finding that fails the build (error)")
    add("--build-type", choices=[str(kind) for kind in BuildType], help="default: release")
    add("-j", "--jobs", type=int, help="how many commands to run at once")
    add(
        "--pgo", action="store_true", help="build instrumented, train, and rebuild with the profile"
    )
    add("--bolt", action="store_true", help="train, then lay out the linked code with llvm-bolt")
    add("--stats", action="store_true", help="then show each target's record over all builds")
    options.add_trace(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(arguments.project)
    project = replace(
        project,
        build_type=BuildType(arguments.build_type or project.build_type),
        fail_on=arguments.fail_on or project.fail_on,
    )
    output.refuse_overwriting([project.table.file, project.root], [arguments.trace])
    with options.traced(arguments.trace):
        outcome = build(project, _log, arguments.pgo, arguments.jobs, arguments.bolt)
    output.show(outcome_text(outcome, output.wants_colour(sys.stdout)))
    if arguments.stats:
        output.show(statistics_text(outcome.statistics))
    return int(outcome.fails(project.fail_on))


def _log(line: str) -> None:
    sys.stderr.write(f"{line}\n")
