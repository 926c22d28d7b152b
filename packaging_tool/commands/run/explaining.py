"""`run`: from a command to a report on the processes that it started."""

import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.audit import report_of
from packaging_tool.auditing.engine import Verdict, reduced, run_rules
from packaging_tool.auditing.judging import errors_in, simulators
from packaging_tool.auditing.verdicts import to_finding
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import Blame, Finding, RecordedProcess, Report, Severity
from packaging_tool.base.steps import Import, Run, Step
from packaging_tool.base.tracing import span
from packaging_tool.base.wording import some
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary, Input, Unread
from packaging_tool.inputs.reader import naming_corrupt_files
from packaging_tool.known.system import is_c_library
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.scenarios.recorded import Recording, recorded
from packaging_tool.model.scenarios.simulator import Simulator
from packaging_tool.rules import registered_twice

from . import files as real_files
from .command import Finished, run_logged
from .files import Files
from .log import Recorded, read_logs
from .log_folder import log_folder, still_running
from .resolving import resolve
from .scripts import imports_in
from .watching import Watch


class _Process(NamedTuple):
    """One recorded program, with its files."""

    log: Recorded
    recording: Recording
    files: dict[str, Binary | None]
    status: int | None  # known only of the command itself
    may_have_failed: bool
    imported: frozenset[str]  # the top-level names that its script imports, if that is known

    @property
    def initialising(self) -> Binary | None:
        names = [name for name in self.log.initialising if name]
        return self.files.get(names[-1]) if names else None


def explain_run(command: Sequence[str]) -> tuple[Report, int]:
    """The findings, not merged yet, and the command's status, which is negative for a signal."""
    if sys.platform != "linux":
        raise InputError("`run` reads glibc's loader log, and so works only on Linux")
    with log_folder() as folder:
        with span("command"):
            finished = run_logged(command, folder)
        logs, gaps = read_logs(folder), list(_gaps_in_the_record(folder, finished.watch))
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


def _gaps_in_the_record(folder: Path, watch: Watch) -> Iterator[Unread]:
    if watch.was_full:
        problem = "is cut off, since its folder filled up, so later loads are left out"
        yield Unread("the loader's log", problem, "set TMPDIR to a folder with more room", True)
    for pid in watch.without_a_log:
        problem = (
            "closed the descriptor of the loader's log: its later loads are left out, and if it "
            "reused that number, lines of the log went into its own file"
        )
        yield Unread(f"process {pid}", problem, "check its files, and `run` it directly", True)
    if pids := still_running(folder):
        problem = "outlived the command, so its later loads are left out"
        yield Unread(f"process {some(pids)}", problem, f"remove {folder.parent} once it has ended")


def _processes(
    logs: list[Recorded], files: Files, finished: Finished, command: Sequence[str]
) -> Iterator[_Process]:
    own, watch = [log for log in logs if log.pid == finished.pid][-1:], finished.watch
    imports = functools.cache(imports_in)
    for log in logs:
        program = watch.programs.get((log.pid, log.started_with[0]), "")
        arguments = command if log.pid == finished.pid else watch.arguments.get(log.pid, command)
        # Behind `ld.so PROGRAM`, /proc shows the loader.
        is_the_loader = is_c_library(os.path.basename(program))
        names = imports(tuple(arguments))
        recording, found = resolve(log, files, "" if is_the_loader else program, names)
        for load in recording.loads:
            if load.failure and load.failure.file and load.failure.unmapped:
                files.neighbours_of(load.failure.file, load.failure.unmapped)
        status = finished.status if log in own else None
        has_died = bool(log.initialising) or (status is None and not log.has_exited)
        imported = frozenset(name.partition(".")[0] for name in names)
        yield _Process(log, recording, found, status, has_died or bool(finished.status), imported)


def simulator_for(files: Files) -> Simulator:
    inputs = tuple(files.inputs.values())
    environment = Environment(inputs, tuple(files.packages), {}, {}, (sys.version_info[:2],), False)
    return simulators([environment])[0]


def _report(processes: list[_Process], files: Files, gaps: list[Unread]) -> Report:
    inputs = [*files.inputs.values()] or [Input("the command")]
    inputs[0].unread += gaps + _unread(processes)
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
                process.imported,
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


def _judge(simulator: Simulator, knowledge: Knowledge, process: _Process) -> Iterator[Finding]:
    context = Context(recorded(simulator, process.recording), knowledge, only_loaded=True)
    for rule, clash in reduced(_as_it_went(verdict, process) for verdict in run_rules(context)):
        files = dict(clash.files)
        if (running := process.initialising) in files and running:
            files[running] += "; its initialisers were running when the process ended"
        finding = to_finding(
            Verdict(rule, replace(clash, files=files)), simulator.environment.inputs
        )
        if clash.severity is Severity.ERROR:
            order = _safe_order(simulator, knowledge, process.recording, clash.steps)
            background = replace(finding._background, explains_the_end=_blame(rule, clash, process))
            finding = replace(finding, safe_order=order, _background=background)
        yield finding


def _as_it_went(verdict: Verdict, process: _Process) -> Verdict:
    """What the process got past is no error."""
    rule, clash = verdict
    if clash.failure:
        return Verdict(rule, _failure_as_it_went(clash, process))
    if clash.severity is not Severity.ERROR or process.may_have_failed:
        return verdict
    if rule is registered_twice.RULE:
        headline = f"the process lived, although the model says that {clash.headline}"
        return Verdict(rule, replace(clash, severity=Severity.WARNING, headline=headline))
    if _is_one_packages_doing(clash.steps, process.imported):  # its maker has run that too
        return Verdict(rule, replace(clash, severity=Severity.WARNING))
    return verdict


def _is_one_packages_doing(steps: Sequence[Step], imported: frozenset[str]) -> bool:
    """Whether the steps are one package's import, with the imports that it makes in turn."""
    if len(steps) == 1:
        return True
    if not all(isinstance(step, Import) for step in steps):
        return False
    involved = {step.module.partition(".")[0] for step in steps if isinstance(step, Import)}
    # Python's own modules count only if the script asks for them.
    involved -= sys.stdlib_module_names - imported
    if len(involved) == 1:
        return True
    named = involved & imported
    return len(named) == 1 and imported - sys.stdlib_module_names == named


def _failure_as_it_went(clash: Clash, process: _Process) -> Clash:
    assert clash.failure
    is_missing = clash.failure.refusal is Refusal.MISSING
    if process.may_have_failed and _was_the_last_load(clash, process):
        # Asking for a library by name is also how code finds out whether there is one.
        is_a_probe = is_missing and not clash.failure.file.elf.contents
        return replace(clash, severity=Severity.WARNING if is_a_probe else Severity.ERROR)
    severity = Severity.NOTE if is_missing else Severity.WARNING
    return replace(clash, severity=severity, headline=f"{clash.headline}; the process went on")


def _was_the_last_load(clash: Clash, process: _Process) -> bool:
    """Printing a traceback may load more of Python's own modules, but no package."""
    assert clash.scenario
    failed = clash.scenario.actions[-1].file
    later = itertools.takewhile(
        lambda load: load.file is not failed, reversed(process.recording.loads)
    )
    succeeded = (load for load in later if load.mode is not None and not load.failure)
    return not any(
        isinstance(load.step, Import) and not load.file.source.is_the_systems for load in succeeded
    )


def _blame(rule: Rule, clash: Clash, process: _Process) -> Blame:
    """It is certain only if the finding predicts this very failure, in this file."""
    running = process.initialising
    if not running:
        if clash.failure:
            return Blame.CERTAIN if process.log.has_exited else Blame.POSSIBLE
        return Blame.POSSIBLE if process.may_have_failed else Blame.NONE
    if running in clash.files:
        return Blame.CERTAIN if rule is registered_twice.RULE else Blame.POSSIBLE
    objects = clash.scenario.process.objects if clash.scenario else {}
    roots = {objects[file].root for file in clash.files if file in objects}
    return Blame.POSSIBLE if running in objects and objects[running].root in roots else Blame.NONE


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


def _shown(process: _Process, findings: list[Finding]) -> RecordedProcess:
    running = process.initialising
    blame = max((finding._background.explains_the_end for finding in findings), default=Blame.NONE)
    return RecordedProcess(
        pid=process.log.pid,
        program=process.log.started_with[0],
        files=len(process.files),
        status=process.status,
        initialising=running.name if running else "",
        is_explained=blame is not Blame.NONE,
        is_certain=blame is Blame.CERTAIN,
    )
