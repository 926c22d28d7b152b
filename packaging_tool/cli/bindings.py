"""`packaging-tool bindings`."""

import argparse
import itertools

from packaging_tool.auditing.judging import simulators
from packaging_tool.base.findings import Binding
from packaging_tool.base.wording import count, demangled
from packaging_tool.inputs.environments import environments
from packaging_tool.inputs.reader import open_inputs
from packaging_tool.model.scenarios.inferred import inferred
from packaging_tool.model.scenarios.simulator import ALL_IMPORTS
from packaging_tool.model.scenarios.stated import check_sequence, stated
from packaging_tool.report.escaping import as_json, line
from packaging_tool.report.json import SCHEMA, binding_row

from . import options, output


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_sequence(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: argparse.Namespace) -> int:
    sequence = arguments.sequence or ()
    with options.progress_bar() as progress, open_inputs(arguments.paths, (), progress) as inputs:
        installations = [
            simulator.following(ALL_IMPORTS) for simulator in simulators(environments(inputs))
        ]
        check_sequence(installations, sequence)
        views = [
            stated(simulator, sequence, programs=False)
            if sequence
            else inferred(simulator, every_overlap=True)
            for simulator in installations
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
