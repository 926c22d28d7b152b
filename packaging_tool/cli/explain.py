"""`packaging-tool explain`."""

import argparse

from packaging_tool.base.errors import ConfigError
from packaging_tool.base.tables import unknown
from packaging_tool.rules import RULE_NAMES, explanation

from . import output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", metavar="RULE", help=", ".join(RULE_NAMES))


def run(arguments: argparse.Namespace) -> int:
    if arguments.rule not in RULE_NAMES:
        raise ConfigError(unknown("rule", arguments.rule, RULE_NAMES))
    output.show(explanation(arguments.rule))
    return 0
