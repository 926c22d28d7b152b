"""`packaging-tool choose-host`."""

import argparse
from dataclasses import replace
from pathlib import Path

from packaging_tool.base.errors import ConfigError
from packaging_tool.commands.choose_host.choice import choose_host
from packaging_tool.commands.choose_host.outcome import choice_json, choice_text
from packaging_tool.commands.choose_host.targets import find_target, installed_part
from packaging_tool.inputs.build_trees.finding import build_trees, is_build_tree

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    parser.add_argument(
        "--registration",
        type=Path,
        action="append",
        required=True,
        metavar="OBJECT|TARGET",
        help="an object or archive of the registration, or its target in a build tree (repeatable)",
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
    given = list(map(Path, arguments.paths))
    trees = build_trees((), given)
    if not arguments.sequence and not trees:
        raise ConfigError("--import is required: name the module that must load the registration")
    files = [path for path in arguments.registration if path.is_file() or not trees]
    targets = [
        find_target(str(path), trees) for path in arguments.registration if path not in files
    ]
    with options.progress_bar() as progress:
        choice = choose_host(
            [installed_part(path) if is_build_tree(path) else path for path in given],
            [*files, *(path for target in targets for path in target.objects)],
            arguments.sequence or (),
            lambda _: arguments.hide_new_copy,
            arguments.neighbours or (),
            progress,
            targets[0].archives if targets else (),
        )
    if host := choice.host:
        choice = replace(choice, line="\n".join(target.line_for(host) for target in targets))
    output.show(choice_json(choice) if arguments.format == "json" else choice_text(choice))
    return int(choice.host is None)
