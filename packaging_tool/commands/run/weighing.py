"""Weigh what the model predicts against what the process did."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.auditing.engine import Verdict
from packaging_tool.base.findings import Blame, Severity
from packaging_tool.base.steps import Import, Step
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.rules import registered_twice

from .process import Process
from .scripts import may_be_caught


def as_it_went(verdict: Verdict, process: Process) -> Verdict:
    """What the process got past is no error."""
    rule, clash = verdict
    if clash.failure:
        return Verdict(rule, _failure_as_it_went(clash, process))
    if clash.severity is not Severity.ERROR or process.may_have_failed:
        return verdict
    if rule is registered_twice.RULE:
        headline = f"the process lived, although the model says that {clash.headline}"
        return Verdict(rule, replace(clash, severity=Severity.WARNING, headline=headline))
    if _is_one_packages_doing(clash.steps, process.script.packages):  # its maker has run that too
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


def _failure_as_it_went(clash: Clash, process: Process) -> Clash:
    assert clash.failure
    is_missing = clash.failure.refusal is Refusal.MISSING
    if process.may_have_failed and was_the_last_load(clash, process):
        # Asking for a library by name is also how code finds out whether there is one.
        is_a_probe = is_missing and not clash.failure.file.elf.contents
        return replace(clash, severity=Severity.WARNING if is_a_probe else Severity.ERROR)
    severity = Severity.NOTE if is_missing else Severity.WARNING
    # The status of a child is not known, so it may have ended there.
    who = "command" if process.status is None and was_the_last_load(clash, process) else "process"
    return replace(clash, severity=severity, headline=f"{clash.headline}; the {who} went on")


def was_the_last_load(clash: Clash, process: Process) -> bool:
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


def blame(rule: Rule, clash: Clash, process: Process) -> Blame:
    """It is certain only if the finding predicts this very failure, in this file."""
    running = process.initialising
    if not running:
        if clash.failure:
            assert clash.scenario
            opened = clash.scenario.actions[-1].file
            is_caught = opened and may_be_caught(opened, process.script)
            return Blame.CERTAIN if process.log.has_exited and not is_caught else Blame.POSSIBLE
        return Blame.POSSIBLE if process.may_have_failed else Blame.NONE
    if running in clash.files:
        return Blame.CERTAIN if rule is registered_twice.RULE else Blame.POSSIBLE
    objects = clash.scenario.process.objects if clash.scenario else {}
    roots = {objects[file].root for file in clash.files if file in objects}
    return Blame.POSSIBLE if running in objects and objects[running].root in roots else Blame.NONE
