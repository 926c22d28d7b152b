"""A process whose loads are known, because the loader logged them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from packaging_tool.base.steps import Load, Mode, Run, Step
from packaging_tool.elf.file import ABSENT
from packaging_tool.inputs.model import Binary
from packaging_tool.known.system import is_c_library
from packaging_tool.model.loader.objects import Failure, LoadedObject, Refusal
from packaging_tool.model.loader.process import Process
from packaging_tool.model.python.replay import Setting

from .failures import is_shadowed, refusals_among
from .scenario import Action, Opening, Refused, Scenario
from .simulator import Simulator
from .view import Scenarios

SYMBOL_IN_MESSAGE = re.compile(r"(?:undefined symbol:|^symbol) ([^\s,]+)")


class SeenFailure(NamedTuple):
    """What the log shows of a `dlopen` that failed."""

    was_mapped: bool  # with all that it needs, so that it failed while it was relocated
    file: Binary | None  # that `message` is about, or that asked for `unmapped`
    message: str  # the log has one only for a symbol or a version
    unmapped: str  # the name at which it stopped


class RecordedLoad(NamedTuple):
    """A `dlopen`; or without a mode, an unloading."""

    file: Binary
    mode: Mode | None
    step: Step  # what a user would call it, such as the import that it is part of
    failure: SeenFailure | None = None


class Recording(NamedTuple):
    """What one process loaded. Processes that did the same are equal."""

    program: Binary
    preloads: tuple[Binary, ...]
    loads: tuple[RecordedLoad, ...]
    files: tuple[tuple[str, Binary], ...]  # by the file names that the loader found them under
    searched: frozenset[tuple[str, Binary]]  # a name that was searched for, and who needed it
    undefined: frozenset[tuple[Binary, str]]  # the look-ups that failed


def recorded(simulator: Simulator, recording: Recording, is_a_trial: bool = False) -> Scenarios:
    """In a trial of another order, it is the model that says which loads fail."""
    by_name: Mapping[str, Binary] = dict(recording.files)

    def find(name: str, chain: Sequence[Binary]) -> Binary | None:
        """Where a name was not searched for, what the search would have found."""
        used = by_name.get(name.rpartition("/")[2])
        if used and ((name, chain[0]) in recording.searched or is_c_library(name)):
            return used
        wanted = simulator.search.find(name, chain)
        if not wanted or not wanted.path or simulator.search.is_in_a_default_folder(wanted):
            return used or process.named(name) or wanted
        return wanted

    program, process = (
        recording.program,
        Process(find, simulator.search, simulator.binder),
    )
    fresh = process.open(program, Mode.GLOBAL | Mode.LAZY, recording.preloads)
    start = Action(Run(program.name), "", program)
    recorded_scenario = partial(Scenario, program=program, is_recorded=True)
    found = [recorded_scenario(process, None, (start,), None, fresh)]
    for file, mode, step, seen in recording.loads:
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
            if seen:
                refused = _as_seen(seen, fresh or [process.objects[file]], file)
                found[-1].refused += [refused, *_also_missing(refused, fresh)]
                found.append(recorded_scenario(process.fork(), None, actions, found[-1]))
                found[-1].process.unload([loaded.file for loaded in fresh])
    for scenario in found:
        if is_a_trial:
            attempts = refusals_among(scenario.fresh)
            scenario.refused += (
                attempt
                for attempt in attempts
                if is_shadowed(attempt) or attempt.failure.refusal is Refusal.STATIC_TLS
            )
        elif not scenario.refused:
            scenario.refused += _failed_later(scenario, recording)
    return Scenarios(simulator, found, is_recorded=True)


def _as_seen(seen: SeenFailure, fresh: list[LoadedObject], root: Binary) -> Refused:
    """The log says at which stage a load failed. The model says why, if it knows."""
    objects = {loaded.file: loaded for loaded in fresh}
    loaded = objects.get(seen.file or root) or objects[root]
    predicted = refusals_among(fresh)
    if symbol := SYMBOL_IN_MESSAGE.search(seen.message):
        own = (failure.names for failure in loaded.failures if symbol[1] in failure.names)
        names = tuple(dict.fromkeys((symbol[1], *next(own, ()))))
        return Refused(Failure(Refusal.SYMBOL, loaded.file, names, message=seen.message), loaded)
    for refused in sorted(predicted, key=lambda refused: refused.failure.refusal.value):
        if _fits(refused.failure, seen):
            return refused._replace(failure=refused.failure._replace(only_if=None))
    if seen.unmapped and seen.file in objects:
        return Refused(
            Failure(Refusal.MISSING, loaded.file, (seen.unmapped,), (), ABSENT.message), loaded
        )
    message = seen.message or "the loader refused it, and its log does not say why"
    return Refused(Failure(Refusal.UNLOADABLE, loaded.file, message=message), loaded)


def _also_missing(first: Refused, fresh: list[LoadedObject]) -> list[Refused]:
    """The loader stops at the first library that it does not find. These would be next."""
    if first.failure.refusal is not Refusal.MISSING:
        return []
    return [
        refused
        for refused in refusals_among(fresh)
        if refused.failure.refusal is Refusal.MISSING
        and refused.failure.names != first.failure.names
    ]


def _fits(failure: Failure, seen: SeenFailure) -> bool:
    if seen.message:
        return failure.refusal is Refusal.VERSION
    if seen.was_mapped:
        return failure.refusal is Refusal.STATIC_TLS
    if failure.refusal is Refusal.MISSING:
        return os.path.basename(seen.unmapped) == os.path.basename(failure.names[0])
    return failure.refusal in (Refusal.UNLOADABLE, Refusal.STACK)


def _failed_later(scenario: Scenario, recording: Recording) -> Iterator[Refused]:
    """A call that binds lazily, or Python's look-up of a module's entry point."""
    for loaded in scenario.fresh:
        for refused in refusals_among([loaded], imported=loaded):
            failure = refused.failure
            if any((loaded.file, name) in recording.undefined for name in failure.names):
                yield refused


def as_load(file: Binary, mode: Mode) -> Load:
    if mode & Mode.GLOBAL:
        return Load(file.name, "global")
    return Load(file.name, "deepbind" if mode & Mode.DEEPBIND else "local")
