"""`packaging-tool bindings`."""

import argparse
import itertools
import sys

from ..elf.names import demangled
from ..findings import Binding
from ..inputs.environments import environments
from ..inputs.reader import open_inputs
from ..loader.model import Model
from ..loader.simulate import check_sequence, exact, simulate
from ..report.escaping import as_json, line
from ..report.json import SCHEMA, binding_row
from ..rules.wording import count
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_sequence(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: argparse.Namespace) -> int:
    sequence = arguments.sequence or ()
    with options.progress_bar() as progress, open_inputs(arguments.paths, (), progress) as inputs:
        models = [exact(Model(environment)) for environment in environments(inputs)]
        check_sequence(models, sequence)
        bound = {
            link.bindings
            for model in models
            for scenario in simulate(model, sequence, programs=False).scenarios
            for link in scenario.fresh
            if link.file.is_given and not (sequence and scenario.doubt)
        }
    rows = sorted(
        {
            (bindings.file.name, provider.name, name)
            for bindings in bound
            for provider, names in bindings.foreign.items()
            if provider.is_given
            for name in names
        }
    )
    if arguments.format == "json":
        found = [binding_row(Binding(source=a, target=b, symbol=name)) for a, b, name in rows]
        sys.stdout.write(as_json({"schema": SCHEMA, "bindings": found}))
        return 0
    lines = []
    for (source, target), group in itertools.groupby(rows, lambda row: row[:2]):
        names = [f"  {demangled(name)}" for *_, name in group]
        lines += [f"{source} -> {target}: {count(len(names), 'symbol')}", *names]
    lines = lines or ["No reference binds from one input file to another."]
    sys.stdout.writelines(f"{line(text)}\n" for text in lines)
    return 0
