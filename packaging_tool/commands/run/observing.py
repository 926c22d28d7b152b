"""What a recorded process showed of each problem that the model finds in it."""

import itertools
import sys
from collections.abc import Sequence

from packaging_tool.analysis.problem import Observation, Problem, Seen
from packaging_tool.auditing.grading import grade
from packaging_tool.base.evidence import Blame
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Import, Step
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Failure, Refusal
from packaging_tool.rules import registered_twice

from .program import Program
from .scripts import may_be_caught


def observe(problem: Problem, process: Program) -> Observation:
    if problem.failure:
        observation = _of_a_failed_load(problem, problem.failure, process)
    elif grade(problem) is not Severity.ERROR:
        observation = Observation()
    elif process.may_have_failed:
        observation = Observation(blame=_blame(problem, process))
    elif problem.stop or _is_one_packages_doing(problem.steps, process.script.packages):
        observation = Observation(Seen.RAN_CLEANLY)  # and a package's maker has run that too
    else:
        observation = Observation()
    return observation._replace(initialising=process.initialising)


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


def _of_a_failed_load(problem: Problem, failure: Failure, process: Program) -> Observation:
    opened = problem.scenario.actions[-1].file if problem.scenario else None
    is_missing, was_last = failure.refusal is Refusal.MISSING, _was_the_last_load(opened, process)
    if not process.may_have_failed or not was_last:
        # The status of a child is not known, so it may have ended there.
        who = "command" if process.status is None and was_last else "process"
        return Observation(Seen.PROBED if is_missing else Seen.GOT_PAST, f"the {who} went on")
    if is_missing and not failure.file.elf.contents:
        # Asking for a library by name is also how code finds out whether there is one.
        return Observation(Seen.GOT_PAST, blame=Blame.POSSIBLE)
    if process.initialising:
        return Observation(Seen.FAILED, blame=_blame(problem, process))
    is_caught = opened and may_be_caught(opened, process.script)
    is_certain = process.log.has_exited and not is_caught
    return Observation(Seen.FAILED, blame=Blame.CERTAIN if is_certain else Blame.POSSIBLE)


def _was_the_last_load(failed: Binary | None, process: Program) -> bool:
    """Whether no package loaded after it. Printing a traceback may load Python's own modules."""
    later = itertools.takewhile(
        lambda load: load.file is not failed, reversed(process.recording.loads)
    )
    succeeded = (load for load in later if load.mode is not None and not load.failure)
    return not any(
        isinstance(load.step, Import) and not load.file.source.is_the_systems for load in succeeded
    )


def _blame(problem: Problem, process: Program) -> Blame:
    """Whether an error is why the process failed: surely, if it aborted in those very files."""
    running = process.initialising
    if not running:
        return Blame.POSSIBLE
    if running in problem.files:
        return Blame.CERTAIN if problem.rule is registered_twice.RULE else Blame.POSSIBLE
    objects = problem.scenario.process.objects if problem.scenario else {}
    roots = {objects[file].root for file in problem.files if file in objects}
    return Blame.POSSIBLE if running in objects and objects[running].root in roots else Blame.NONE
