"""`packaging-tool explain`."""

import argparse
import sys

from ..errors import ConfigError
from ..rules import RULE_NAMES, explanation
from ..tables import unknown


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", metavar="RULE", help=", ".join(RULE_NAMES))


def run(arguments: argparse.Namespace) -> int:
    if arguments.rule not in RULE_NAMES:
        raise ConfigError(unknown("rule", arguments.rule, RULE_NAMES))
    sys.stdout.write(explanation(arguments.rule))
    return 0
