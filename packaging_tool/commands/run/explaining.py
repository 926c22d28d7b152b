"""`run`: from a command to a report on the processes that it started."""

import functools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.audit import report_of
from packaging_tool.auditing.engine import Verdict, reduced, run_rules
from packaging_tool.auditing.judging import errors_in, simulators
from packaging_tool.auditing.verdicts import to_finding
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import Blame, Finding, RecordedProcess, Report, Severity
from packaging_tool.base.steps import Run, Step
from packaging_tool.base.tracing import span
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Input, Unread
from packaging_tool.inputs.reader import naming_corrupt_files
from packaging_tool.known.system import is_c_library
from packaging_tool.model.scenarios.recorded import Recording, recorded
from packaging_tool.model.scenarios.simulator import Simulator

from . import files as real_files
from .command import Finished, run_logged
from .files import Files
from .gaps import gaps_in_the_record, unread_files
from .log import Recorded, read_logs
from .log_folder import log_folder
from .process import Process
from .resolving import resolve
from .scripts import script_in
from .weighing import as_it_went, blame, was_the_last_load


def explain_run(command: Sequence[str]) -> tuple[Report, int]:
    """The findings, not merged yet, and the command's status, which is negative for a signal."""
    if sys.platform != "linux":
        raise InputError("`run` reads glibc's loader log, and so works only on Linux")
    with log_folder() as folder:
        with span("command"):
            finished = run_logged(command, folder)
        logs = read_logs(folder)
        gaps = list(gaps_in_the_record(folder, finished.watch, logs))
    if not logs:
        cause = "it is static, setuid or linked with musl, or it could not be started"
        if finished.watch.was_full:
            cause = f"{tempfile.gettempdir()} is full"
        raise InputError(
            f"{command[0]} left no record of its loads (status {finished.status}): {cause}"
        )
    files = Files(finished.watch.folders, command)
    try:
        with span("explain"):
            processes = list(_processes(logs, files, finished, command))
            return _report(processes, files, gaps), finished.status
    finally:
        real_files.forget()


def _processes(
    logs: list[Recorded], files: Files, finished: Finished, command: Sequence[str]
) -> Iterator[Process]:
    own, watch = [log for log in logs if log.pid == finished.pid][-1:], finished.watch
    script_of = functools.cache(script_in)
    for log in logs:
        program = watch.programs.get((log.pid, log.started_with[0]), "")
        arguments = command if log.pid == finished.pid else watch.arguments.get(log.pid, command)
        # Behind `ld.so PROGRAM`, /proc shows the loader.
        is_the_loader = is_c_library(os.path.basename(program))
        script = script_of(tuple(arguments))
        recording, found = resolve(log, files, "" if is_the_loader else program, script.imports)
        for load in recording.loads:
            if load.failure and load.failure.file and load.failure.unmapped:
                files.neighbours_of(load.failure.file, load.failure.unmapped)
        status = finished.status if log in own else None
        has_died = bool(log.initialising) or (status is None and not log.has_exited)
        yield Process(log, recording, found, status, has_died or bool(finished.status), script)


def simulator_for(files: Files) -> Simulator:
    inputs = tuple(files.inputs.values())
    environment = Environment(inputs, tuple(files.packages), {}, {}, (sys.version_info[:2],), False)
    return simulators([environment])[0]


def _report(processes: list[Process], files: Files, gaps: list[Unread]) -> Report:
    inputs = [*files.inputs.values()] or [Input("the command")]
    inputs[0].unread += gaps + unread_files(processes)
    simulator, knowledge = simulator_for(files), Knowledge()
    found: dict[object, Finding] = {}
    judged: dict[object, list[Finding]] = {}
    shown = []
    with naming_corrupt_files(inputs):
        for process in processes:
            key = (
                process.recording,
                process.initialising,
                process.may_have_failed,
                process.log.has_exited,
                process.script,
                process.status is None,
            )
            if key not in judged:
                judged[key] = list(_judge(simulator, knowledge, process))
            for finding in judged[key]:
                same = finding.rule, finding.files, finding.message
                found[same] = max(found.get(same, finding), finding, key=_weight)
            shown.append(_shown(process, judged[key]))
        findings = sorted(found.values(), key=_weight, reverse=True)
        return replace(report_of(inputs, [], findings, knowledge), processes=tuple(shown))


def _weight(finding: Finding) -> tuple[int, int]:
    return finding._background.explains_the_end, finding.severity.rank


def _judge(simulator: Simulator, knowledge: Knowledge, process: Process) -> Iterator[Finding]:
    context = Context(recorded(simulator, process.recording), knowledge, only_loaded=True)
    for rule, clash in reduced(as_it_went(verdict, process) for verdict in run_rules(context)):
        files = dict(clash.files)
        if (running := process.initialising) in files and running:
            files[running] += "; its initialisers were running when the process ended"
        finding = to_finding(
            Verdict(rule, replace(clash, files=files)), simulator.environment.inputs
        )
        if clash.severity is Severity.ERROR:
            order = _safe_order(simulator, knowledge, process.recording, clash.steps)
            background = replace(finding._background, explains_the_end=blame(rule, clash, process))
            finding = replace(finding, safe_order=order, _background=background)
        elif clash.failure and process.may_have_failed and was_the_last_load(clash, process):
            background = replace(finding._background, explains_the_end=Blame.POSSIBLE)
            finding = replace(finding, _background=background)
        yield finding


def _safe_order(
    simulator: Simulator, knowledge: Knowledge, recording: Recording, failing: Sequence[Step]
) -> tuple[str, ...]:
    """The last step's loads moved before all others that are involved, if that ends the errors."""
    if len(failing) < 2 or isinstance(failing[0], Run):
        return ()
    *earlier, last = failing
    loads = recording.loads
    position = next(n for n, load in enumerate(loads) if load.step in (*earlier, last))
    moved = [load for load in loads[position:] if load.step == last]
    rest = [load for load in loads[position:] if load.step != last]
    # What failed to load was unloaded, which would not happen in an order that works.
    reordered = [
        load._replace(failure=None) if load in moved or load in rest else load
        for load in (*loads[:position], *moved, *rest)
        if load.mode is not None or load in loads[:position]
    ]
    trial = recording._replace(loads=tuple(reordered), searched=frozenset())
    # An error that these loads have no part in is there in either order, and has its own finding.
    packages = {load.file.distribution for load in moved}
    for clash in errors_in(recorded(simulator, trial, is_a_trial=True), knowledge):
        if any(file.distribution in packages for file in clash.files):
            return ()
    return tuple(map(str, (last, *earlier)))


def _shown(process: Process, findings: list[Finding]) -> RecordedProcess:
    running = process.initialising
    surest = max((finding._background.explains_the_end for finding in findings), default=Blame.NONE)
    return RecordedProcess(
        pid=process.log.pid,
        program=process.log.started_with[0],
        files=len(process.files),
        status=process.status,
        initialising=running.name if running else "",
        is_explained=surest is not Blame.NONE,
        is_certain=surest is Blame.CERTAIN,
    )
