"""`packaging-tool choose-host`."""

import argparse
from pathlib import Path

from ..errors import ConfigError
from ..hosts.choice import choose_host
from ..report import hosts
from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    parser.add_argument(
        "--registration",
        type=Path,
        action="append",
        required=True,
        metavar="OBJECT",
        help="an object or archive of the registration (repeatable)",
    )
    options.add_sequence(parser)
    options.add_neighbours(parser)
    parser.add_argument(
        "--hide-new-copy",
        action="store_true",
        help="a host that gains its first LLVM will hide it with a version script",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.sequence:
        raise ConfigError("--import is required: name the module that must load the registration")
    with options.progress_bar() as progress:
        choice = choose_host(
            arguments.paths,
            arguments.registration,
            arguments.sequence,
            lambda _: arguments.hide_new_copy,
            arguments.neighbours or (),
            progress,
        )
    output.show(hosts.as_data(choice) if arguments.format == "json" else hosts.as_text(choice))
    return int(choice.host is None)
