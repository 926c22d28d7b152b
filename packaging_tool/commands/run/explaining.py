"""`run`: from a command to a report on the processes that it started."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.audit import report_of
from packaging_tool.auditing.engine import Verdict, reduced, run_rules
from packaging_tool.auditing.judging import errors_in, simulators
from packaging_tool.auditing.verdicts import to_finding
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import Finding, RecordedProcess, Report, Severity
from packaging_tool.base.scratch import private_folder
from packaging_tool.base.steps import Run, Step
from packaging_tool.base.tracing import span
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary, Input, Unread
from packaging_tool.inputs.reader import naming_corrupt_files
from packaging_tool.model.scenarios.recorded import Recording, recorded
from packaging_tool.model.scenarios.scenario import Scenario
from packaging_tool.model.scenarios.simulator import Simulator
from packaging_tool.rules import registered_twice, undefined_symbol

from . import files as real_files
from .command import Finished, run_logged
from .files import Files
from .log import Recorded, read_logs
from .resolving import resolve


class _Process(NamedTuple):
    """One recorded program, with its files."""

    log: Recorded
    recording: Recording | None
    files: dict[str, Binary | None]
    status: int | None  # known only of the command itself

    @property
    def initialising(self) -> Binary | None:
        names = [name for name in self.log.initialising if name]
        return self.files.get(names[-1]) if names else None


def explain_run(command: Sequence[str]) -> tuple[Report, int]:
    """The findings are not merged yet. Also returns the command's status; negative for a signal."""
    if sys.platform != "linux":
        raise InputError("`run` reads glibc's loader log, and so works only on Linux")
    with private_folder() as folder:
        with span("command"):
            finished = run_logged(command, folder)
        logs = read_logs(folder)
    if not logs:
        raise InputError(
            f"{command[0]} left no record of its loads (status {finished.status}): it is static, "
            "setuid or linked with musl, or it could not be started"
        )
    files = Files(finished.folders, command)
    try:
        with span("explain"):
            return report_on(logs, files, finished), finished.status
    finally:
        real_files.forget()


def simulator_for(files: Files) -> Simulator:
    inputs = tuple(files.inputs.values())
    environment = Environment(inputs, tuple(files.packages), {}, {}, (sys.version_info[:2],), False)
    return simulators([environment])[0]


def report_on(logs: list[Recorded], files: Files, finished: Finished) -> Report:
    own = [log for log in logs if log.pid == finished.pid][-1:]
    processes = [
        _Process(log, *resolve(log, files), finished.status if log in own else None) for log in logs
    ]
    inputs = [*files.inputs.values()] or [Input("the command")]
    inputs[0].unread += _unread(processes)
    simulator, knowledge = simulator_for(files), Knowledge()
    found: dict[object, Finding] = {}
    judged: dict[object, list[Finding]] = {}
    shown = []
    with naming_corrupt_files(inputs):
        for process in processes:
            survived = process.log.has_exited and not process.initialising and not finished.status
            key = (
                process.recording,
                process.initialising,
                survived,
                frozenset(process.log.undefined),
            )
            if key not in judged:
                judged[key] = list(_judge(simulator, knowledge, process, survived))
            for finding in judged[key]:
                known = found.setdefault((finding.rule, finding.files, finding.message), finding)
                if finding._background.explains_the_end and not known._background.explains_the_end:
                    found[finding.rule, finding.files, finding.message] = finding
            shown.append(_shown(process, judged[key]))
        findings = sorted(
            found.values(), key=lambda finding: not finding._background.explains_the_end
        )
        return replace(report_of(inputs, [], findings, knowledge), processes=tuple(shown))


def _unread(processes: list[_Process]) -> list[Unread]:
    missing = {path for process in processes for path, file in process.files.items() if not file}
    problem = "was loaded, but cannot be found or read any more, so it is left out"
    fix = "have the command keep the file, and name it by an absolute path"
    unread = [Unread(path, problem, fix, may_hide_an_error=True) for path in sorted(missing)]
    problem = "loads libraries into a namespace of their own, with `dlmopen`; those are left out"
    fix = "none needed: they cannot bind to the rest of the process"
    others = {
        process.log.started_with[0] for process in processes if process.log.has_other_namespaces
    }
    return unread + [Unread(name, problem, fix) for name in sorted(others)]


def _judge(
    simulator: Simulator, knowledge: Knowledge, process: _Process, survived: bool
) -> Iterator[Finding]:
    if not process.recording:
        return
    context = Context(recorded(simulator, process.recording), knowledge, only_loaded=True)
    verdicts = (_as_it_went(verdict, process, survived) for verdict in run_rules(context))
    for verdict in reduced(filter(None, verdicts)):
        rule, clash = verdict
        files = dict(clash.files)
        if (running := process.initialising) in files and running:
            files[running] += "; its initialisers were running when the process ended"
        finding = to_finding(
            Verdict(rule, replace(clash, files=files)), simulator.environment.inputs
        )
        is_error = clash.severity is Severity.ERROR
        if is_error and clash.steps:
            order = _safe_order(simulator, knowledge, process.recording, clash.steps)
            finding = replace(finding, safe_order=order)
        explains = is_error and _could_have_ended(process, clash.scenario, list(files))
        yield replace(finding, _background=replace(finding._background, explains_the_end=explains))


def _as_it_went(verdict: Verdict, process: _Process, survived: bool) -> Verdict | None:
    """The log knows better than the model whether a load failed, and whether the process lived."""
    rule, clash = verdict
    if rule is undefined_symbol.RULE:
        is_version = any(
            name not in file.symbols.imports
            for file in list(clash.files)[:1]
            for name in clash.names
        )
        if not is_version and process.log.undefined.isdisjoint(clash.names):
            return None
        return Verdict(rule, replace(clash, severity=Severity.ERROR))
    if rule is registered_twice.RULE and clash.through_symbols and survived:
        return Verdict(rule, replace(clash, severity=Severity.WARNING))
    return verdict


def _could_have_ended(process: _Process, scenario: Scenario | None, files: list[Binary]) -> bool:
    """A process that died in a file's start-up code died of something in that load."""
    running = process.initialising
    if not running:
        return bool(process.status)
    objects = scenario.process.objects if scenario else {}
    roots = {objects[file].root for file in files if file in objects}
    return running in files or (running in objects and objects[running].root in roots)


def _safe_order(
    simulator: Simulator, knowledge: Knowledge, recording: Recording, failing: Sequence[Step]
) -> tuple[str, ...]:
    """The last step's loads moved before all others that are involved, if that ends the errors."""
    *earlier, last = failing
    if not earlier or isinstance(failing[0], Run):
        return ()
    loads = recording.loads
    position = next(n for n, load in enumerate(loads) if load.step in (*earlier, last))
    moved = [load for load in loads[position:] if load.step == last]
    rest = [load for load in loads[position:] if load.step != last]
    # What failed to load was unloaded, which would not happen in an order that works.
    reordered = [
        load
        for load in (*loads[:position], *moved, *rest)
        if load.mode is not None or load in loads[:position]
    ]
    trial = recording._replace(loads=tuple(reordered), searched=frozenset())
    # An error that these loads have no part in is there in either order, and has its own finding.
    packages = {load.file.distribution for load in moved}
    for clash in errors_in(recorded(simulator, trial), knowledge, but=undefined_symbol.RULE):
        if any(file.distribution in packages for file in clash.files):
            return ()
    return tuple(map(str, (last, *earlier)))


def _shown(process: _Process, findings: list[Finding]) -> RecordedProcess:
    running = process.initialising
    return RecordedProcess(
        pid=process.log.pid,
        program=process.log.started_with[0],
        files=len(process.files),
        status=process.status,
        initialising=running.name if running else "",
        is_explained=any(finding._background.explains_the_end for finding in findings),
    )
