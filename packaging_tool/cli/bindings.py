"""`packaging-tool bindings`."""

import argparse
import itertools

from ..elf.names import demangled
from ..findings import Binding
from ..inputs.environments import environments
from ..inputs.reader import open_inputs
from ..judging import simulators
from ..report.escaping import as_json, line
from ..report.json import SCHEMA, binding_row
from ..report.wording import count
from ..scenarios.inferred import inferred
from ..scenarios.stated import check_sequence, stated
from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_sequence(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: argparse.Namespace) -> int:
    sequence = arguments.sequence or ()
    with options.progress_bar() as progress, open_inputs(arguments.paths, (), progress) as inputs:
        installations = [one.following(None) for one in simulators(environments(inputs))]
        check_sequence(installations, sequence)
        views = [
            stated(one, sequence, programs=False) if sequence else inferred(one, every_overlap=True)
            for one in installations
        ]
        bound = {
            loaded.bindings
            for view in views
            for scenario in view.all
            for loaded in scenario.fresh
            if loaded.file.is_given and not (sequence and scenario.uncertainty)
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
        output.show(as_json({"schema": SCHEMA, "bindings": found}))
        return 0
    lines = []
    for (source, target), group in itertools.groupby(rows, lambda row: row[:2]):
        names = [f"  {demangled(name)}" for *_, name in group]
        lines += [f"{source} -> {target}: {count(len(names), 'symbol')}", *names]
    lines = lines or ["No reference binds from one input file to another."]
    output.show("".join(f"{line(text)}\n" for text in lines))
    return 0
