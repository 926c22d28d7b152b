"""`packaging-tool resolve`."""

import argparse
import sys
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.atomic import write_text
from packaging_tool.commands.resolve.search import find_versions
from packaging_tool.inputs.packages.fetcher import Wanted
from packaging_tool.inputs.packages.requirements_files import with_included
from packaging_tool.report.escaping import printable

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=Path, metavar="FILE", help="write the constraints to FILE")
    add(
        "--max-tries",
        type=int,
        default=limits.RESOLVE_TRIES,
        metavar="N",
        help="the most sets of versions to audit (%(default)s)",
    )
    options.add_config(parser)
    options.add_systems(parser)
    options.add_packages(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings(arguments)
    inputs = [arguments.config or "pyproject.toml", settings.baseline]
    inputs += [path for path in settings.systems if path.is_file()]
    inputs += with_included(arguments.requirements)
    output.refuse_overwriting(inputs, [arguments.output])
    wanted = Wanted(
        packages=arguments.packages,
        files=arguments.requirements,
        extras=arguments.extras,
        groups=arguments.groups,
    )
    index = options.index(arguments)
    with options.progress_bar() as progress:
        result = find_versions(wanted, index, settings, arguments.max_tries, progress, _tell)
    # Standard output holds only the constraints, so that it can be redirected to a file.
    sys.stderr.write(output.rendered(result.report, "text", False, sys.stderr))
    if not result.is_found:
        stopped = (
            f"The search stopped at --max-tries {arguments.max_tries}, so older versions may work."
        )
        sys.stderr.write(
            (
                "No versions within the requirements work together."
                if result.is_complete
                else stopped
            )
            + "\n"
        )
        return 1
    if arguments.output:
        write_text(arguments.output, result.constraints())
    else:
        output.show(result.constraints())
    return 0


def _tell(sentence: str) -> None:
    sys.stderr.write(f"tried {printable(sentence)}\n")
