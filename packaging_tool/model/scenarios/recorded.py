"""A process whose loads are known, because the loader logged them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from packaging_tool.base.steps import Load, Mode, Run, Step
from packaging_tool.inputs.model import Binary
from packaging_tool.known.system import is_c_library
from packaging_tool.model.loader.process import Process
from packaging_tool.model.loader.search import is_in_a_default_folder
from packaging_tool.model.python.replay import Setting

from .scenario import Action, Opening, Scenario
from .simulator import Simulator
from .view import Scenarios


class RecordedLoad(NamedTuple):
    """A `dlopen`; or without a mode, an unloading."""

    file: Binary
    mode: Mode | None
    step: Step  # what a user would call it, such as the import that it is part of


class Recording(NamedTuple):
    """What one process loaded. Processes that did the same are equal."""

    program: Binary
    preloads: tuple[Binary, ...]
    loads: tuple[RecordedLoad, ...]
    files: tuple[tuple[str, Binary], ...]  # by the file names that the loader found them under
    searched: frozenset[tuple[str, Binary]]  # a name that was searched for, and who needed it


def recorded(simulator: Simulator, recording: Recording) -> Scenarios:
    by_name: Mapping[str, Binary] = dict(recording.files)

    def find(name: str, chain: Sequence[Binary]) -> Binary | None:
        """Where a name was not searched for, what the search would have found."""
        used = by_name.get(name.rpartition("/")[2])
        if used and ((name, chain[0]) in recording.searched or is_c_library(name)):
            return used
        wanted = simulator.search.find(name, chain)
        if not wanted or not wanted.path or is_in_a_default_folder(wanted.path):
            return used or process.named(name) or wanted
        return wanted

    program, process = recording.program, Process(find, simulator.binder)
    fresh = process.open(program, Mode.GLOBAL | Mode.LAZY, recording.preloads)
    start = Action(Run(program.name), "", program)
    recorded_scenario = partial(Scenario, program=program, is_recorded=True)
    found = [recorded_scenario(process, None, (start,), None, fresh)]
    for file, mode, step in recording.loads:
        before = found[-1]
        process = before.process.fork()
        if mode is None:
            process.unload([file])
            found.append(recorded_scenario(process, None, before.actions, before))
        elif file not in process.objects or (
            mode & Mode.GLOBAL and file not in process.global_scope
        ):
            actions = (*before.actions, Action(step, "", file, mode))
            opened = {file: Opening(Setting(mode), "")}
            fresh = process.open(file, mode)
            found.append(recorded_scenario(process, None, actions, before, fresh, opened))
    return Scenarios(simulator, found, is_recorded=True)


def as_load(file: Binary, mode: Mode) -> Load:
    if mode & Mode.GLOBAL:
        return Load(file.name, "global")
    return Load(file.name, "deepbind" if mode & Mode.DEEPBIND else "local")
