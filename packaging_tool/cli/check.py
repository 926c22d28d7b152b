"""`check-dup-symbols`."""

import argparse
import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from packaging_tool.auditing.audit import examined
from packaging_tool.auditing.baseline import write_baseline
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.reporting import report_of
from packaging_tool.auditing.request import Request
from packaging_tool.auditing.settings import FORMATS
from packaging_tool.base.atomic import write_text
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import Severity
from packaging_tool.base.scratch import private_folder
from packaging_tool.inputs.model import real_path

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_paths(parser, "*")
    options.add_sequence(parser)
    options.add_neighbours(parser)
    options.add_systems(parser)
    add(
        "--require",
        action="append",
        metavar="TEXT",
        help="a symbol or string that must be in a file that the import loads (repeatable)",
    )
    add("--program", type=Path, metavar="FILE", help="start in this program, and not in Python")
    add(
        "--build-dir",
        type=Path,
        action="append",
        metavar="FOLDER",
        help="the build tree that the inputs come from, to say what linked each copy in",
    )
    options.add_report(parser)
    add(
        "--also",
        type=_further_report,
        action="append",
        metavar="FORMAT=FILE",
        help="write the same report to FILE too, in another format (repeatable)",
    )
    add("--baseline", type=Path, metavar="FILE", help="report only findings that FILE lacks")
    add("--write-baseline", type=Path, metavar="FILE", help="accept today's findings into FILE")
    add(
        "--against",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="the last release: report only what is new since then (repeatable)",
    )
    add(
        "--confirm",
        action="store_true",
        help="try each error, and each warning that rests on a doubt. This RUNS the wheels' code",
    )
    add("--python", default=sys.executable, help="the interpreter for --confirm")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for each load (120)")
    options.add_trace(parser)
    add = options.add_packages(parser).add_argument
    add(
        "--with-package",
        dest="with_packages",
        action="append",
        metavar="SPEC",
        help="a neighbour, for each wheel's Python and machine (repeatable)",
    )
    add("--with-dependencies", action="store_true", help="each wheel's dependencies, as neighbours")
    add(
        "--against-package",
        dest="against_packages",
        action="append",
        default=[],
        metavar="SPEC",
        help="like --against, for each wheel's Python and machine (repeatable)",
    )


def _further_report(text: str) -> tuple[str, Path]:
    form, _, file = text.partition("=")
    if form not in FORMATS or not file:
        raise argparse.ArgumentTypeError(f"expected FORMAT=FILE, with one of: {', '.join(FORMATS)}")
    return form, Path(file)


def _refuse_names_given_as_paths(paths: Iterable[str | Path], flag: str) -> None:
    for path in paths:
        if re.fullmatch(r"[\w-]+([<>=!~]=?.+)?", str(path)) and not os.path.lexists(path):
            raise InputError(f"{path}: No such file or directory; for a package, use {flag}")


def run(arguments: argparse.Namespace) -> int:
    settings, build_folders = options.settings(arguments), arguments.build_dir or []
    _refuse_names_given_as_paths(arguments.paths, "--package")
    _refuse_names_given_as_paths(settings.neighbours, "--with-package")
    _refuse_names_given_as_paths(arguments.against, "--against-package")
    files = [(settings.format, arguments.output)] if arguments.output else []
    files += arguments.also or []
    inputs = [*arguments.paths, *settings.neighbours, *build_folders, arguments.program]
    inputs += [arguments.config or "pyproject.toml", *arguments.against]
    inputs += [path for path in settings.systems if real_path(path) != Path("/")]
    if arguments.requirements:
        from packaging_tool.inputs.packages.requirements_files import with_included

        inputs += with_included(arguments.requirements)
    reports = [arguments.trace, *(path for _, path in files)]
    output.refuse_overwriting(inputs, [*reports, arguments.write_baseline])
    output.refuse_overwriting([settings.baseline], reports)
    # A bad baseline should fail before the audit's work.
    gate = Gate(settings) if arguments.write_baseline else Gate.of(settings)
    with ExitStack() as stack:
        stack.enter_context(options.traced(arguments.trace))
        observe = None
        if arguments.confirm:
            from packaging_tool.commands.confirm.confirmer import Confirmer

            scratch = stack.enter_context(private_folder())
            observe = Confirmer(scratch, arguments.python, arguments.timeout).observe
        request = Request(
            paths=arguments.paths,
            sequence=settings.sequence,
            require=settings.require,
            neighbours=settings.neighbours,
            packages=arguments.packages,
            requirements=arguments.requirements,
            extras=arguments.extras,
            groups=arguments.groups,
            with_packages=settings.with_packages,
            with_dependencies=settings.with_dependencies,
            against=arguments.against,
            against_packages=arguments.against_packages,
            index=options.index(arguments),
            systems=settings.systems,
            program=arguments.program,
            build_folders=build_folders,
            progress=stack.enter_context(options.progress_bar()),
            observe=observe,
        )
        examination = stack.enter_context(examined(request))
        if arguments.write_baseline:
            gate = replace(gate, last_release=examination.last_release)
            gate = gate.accepting(examination.problems)
            write_baseline(arguments.write_baseline, gate.baseline)
        report = report_of(examination, gate)
    fail_on = Severity(settings.fail_on)
    verbose = arguments.verbose or fail_on is Severity.NOTE
    for form, path in files:
        write_text(path, output.rendered(report, form, verbose))
    if not arguments.output:
        output.show(output.rendered(report, settings.format, verbose, sys.stdout))
    return int(report.fails(fail_on))
