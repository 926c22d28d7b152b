"""`run`: from a command to a report on the processes that it started."""

import functools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem
from packaging_tool.auditing.detecting import detect
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.judging import simulators
from packaging_tool.auditing.orders import errors_of_order, first_that_works
from packaging_tool.auditing.reporting import Examination, report_of
from packaging_tool.base.errors import InputError
from packaging_tool.base.evidence import Blame
from packaging_tool.base.findings import RecordedProcess, Report
from packaging_tool.base.steps import Step
from packaging_tool.base.tracing import span
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Input, Unread
from packaging_tool.inputs.reader import naming_corrupt_files
from packaging_tool.known.system import is_c_library
from packaging_tool.model.scenarios.recorded import Recording, recorded
from packaging_tool.model.scenarios.simulator import Simulator
from packaging_tool.rules.incomplete_analysis import left_out

from . import files as real_files
from .command import Finished, run_logged
from .files import Files
from .gaps import gaps_in_the_record, unread_files
from .log import Recorded, read_logs
from .observing import observe
from .program import Program
from .resolving import resolve
from .scripts import script_in
from .whole_packages import works_when_installed


def explain_run(command: Sequence[str], gate: Gate) -> tuple[Report, int]:
    """The report, and the command's status, which is negative for a signal."""

    with span("command"):
        finished = run_logged(command)
    logs, gaps = read_logs(finished.recorder.logs.values()), list(gaps_in_the_record(finished))
    if not logs:
        cause = "it is static, setuid or linked with musl, or it could not be started"
        if finished.recorder.unreadable:
            cause = "this system does not let a process read its child's memory"
        raise InputError(
            f"{command[0]} left no record of its loads (status {finished.status}): {cause}"
        )
    files = Files(finished.recorder.folders, command)
    try:
        with span("explain"):
            processes = list(_processes(logs, files, finished, command))
            return _report(processes, files, gaps, gate), finished.status
    finally:
        real_files.forget()


def _processes(
    logs: list[Recorded], files: Files, finished: Finished, command: Sequence[str]
) -> Iterator[Program]:
    own, recorder = [log for log in logs if log.pid == finished.pid][-1:], finished.recorder
    script_of = functools.cache(script_in)
    for log in logs:
        program = recorder.programs.get((log.pid, log.started_with[0]), "")
        arguments = command if log.pid == finished.pid else recorder.arguments.get(log.pid, command)
        # Behind `ld.so PROGRAM`, /proc shows the loader.
        is_the_loader = is_c_library(os.path.basename(program))
        script = script_of(tuple(arguments))
        recording, found = resolve(log, files, "" if is_the_loader else program, script.imports)
        for load in recording.loads:
            if load.failure and load.failure.file and load.failure.unmapped:
                files.neighbours_of(load.failure.file, load.failure.unmapped)
        status = finished.status if log in own else None
        has_died = bool(log.initialising) or (status is None and not log.has_exited)
        yield Program(log, recording, found, status, has_died or bool(finished.status), script)


def simulator_for(files: Files) -> Simulator:
    inputs = tuple(files.inputs.values())
    environment = Environment(inputs, tuple(files.packages), {}, {}, (sys.version_info[:2],), False)
    return simulators([environment])[0]


def _report(processes: list[Program], files: Files, gaps: list[Unread], gate: Gate) -> Report:
    inputs = [*files.inputs.values()] or [Input("the command")]
    inputs[0].unread += gaps + unread_files(processes)
    simulator, knowledge = simulator_for(files), Knowledge()

    @functools.cache
    def detected(recording: Recording) -> list[Problem]:
        return detect(Context(recorded(simulator, recording), knowledge, only_loaded=True))

    recordings: dict[Context | None, Recording] = {}

    def safe_order(problem: Problem) -> Sequence[Step]:
        def works(order: Sequence[Step]) -> bool:
            if not _works(simulator, knowledge, recordings[problem.context], order):
                return False
            return works_when_installed(problem, order)

        return first_that_works(problem.steps, works)

    with naming_corrupt_files(inputs):
        problems, shown = list(left_out(inputs, set())), []
        for process in processes:
            own = [
                replace(problem, observed=observe(problem, process))
                for problem in detected(process.recording)
            ]
            recordings |= {problem.context: process.recording for problem in own}
            problems += own
            shown.append(_shown(process, own))
        examination = Examination(
            inputs=inputs, problems=problems, knowledge=knowledge, safe_order=safe_order
        )
        return replace(report_of(examination, gate), processes=tuple(shown))


def _works(
    simulator: Simulator, knowledge: Knowledge, recording: Recording, order: Sequence[Step]
) -> bool:
    """Whether the same loads have no error when those of these steps come in this order."""
    loads = recording.loads
    start = next(position for position, load in enumerate(loads) if load.step in order)
    early = {step: position for position, step in enumerate(order[:-1])}
    # What failed to load was unloaded, which would not happen in an order that works.
    later = [load._replace(failure=None) for load in loads[start:] if load.mode is not None]
    later.sort(key=lambda load: early.get(load.step, len(early)))
    trial = recording._replace(loads=(*loads[:start], *later), searched=frozenset())
    # An error that the moved loads have no part in is there in either order.
    moved = {load.file.distribution for load in later if load.step in early}
    errors = errors_of_order(recorded(simulator, trial, is_a_trial=True), knowledge)
    return all(moved.isdisjoint(error.distributions) for error in errors)


def _shown(process: Program, problems: list[Problem]) -> RecordedProcess:
    running = process.initialising
    surest = max((problem.observed.blame for problem in problems), default=Blame.NONE)
    return RecordedProcess(
        pid=process.log.pid,
        program=process.log.started_with[0],
        files=len(process.files),
        status=process.status,
        initialising=running.name if running else "",
        is_explained=surest is not Blame.NONE,
        is_certain=surest is Blame.CERTAIN,
    )
