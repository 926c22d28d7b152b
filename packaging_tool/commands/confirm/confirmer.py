"""Whether what a real load did is what a problem predicts."""

import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging_tool.analysis.problem import Observation, Problem, Seen
from packaging_tool.auditing.grading import grade
from packaging_tool.base.evidence import Confirmation
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Load
from packaging_tool.inputs.environments import Environment
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.python.source.modules import top_of
from packaging_tool.model.scenarios.scenario import Action, Scenario

from .trials import NOT_LOADED, PYTHON_ERROR, Outcome, Trials

_DYING_WORDS = re.compile(r"(?i)error|fatal|fail|abort|corrupt|invalid|terminate|free\(")
_LOADER_ERRORS = ("undefined symbol", "version `", "symbol not found", "already registered")
_CANNOT_START = 127
_SEARCHED_NAMES = 200  # of a problem, in what a process has printed


class Confirmer:
    """Tries each error, and each warning that rests on a doubt."""

    def __init__(self, scratch: Path, python: str, seconds: float) -> None:
        self._trials = Trials(scratch, python, seconds)

    def observe(self, problem: Problem) -> Observation:
        severity = grade(problem)
        if severity is Severity.NOTE or (severity is Severity.WARNING and not problem.doubts):
            return Observation()
        if not problem.scenario or not problem.context or not problem.rule.can_be_confirmed:
            return _not_runnable("there is no failing load to run")
        try:
            return self._try(problem, problem.scenario, problem.context.scenarios.environment)
        except OSError as error:
            return _not_runnable(error.strerror or str(error))

    def _try(self, problem: Problem, scenario: Scenario, environment: Environment) -> Observation:
        loaded = [file for file in problem.files if scenario.has([file])]
        expected = [] if problem.stop or problem.failure else loaded
        status, lines = outcome = self._trials.outcome(environment, scenario.actions, expected)
        if message := _predicted_message(problem, outcome):
            died = f"{signal.Signals(-status).name}: " if status < 0 else ""
            return _confirmed(died + message)
        if status < 0:
            return self._of_a_death(problem, scenario, environment, outcome)
        if status in (PYTHON_ERROR, NOT_LOADED, _CANNOT_START):
            return _not_runnable(lines[-1] if lines else f"exit {status}")
        if status:
            return _not_reproduced(Seen.NOTHING, f"exit {status}")
        if problem.failure and not problem.stop:
            return _not_reproduced(Seen.NOTHING, "this machine has the library; others may not")
        if not problem.stop:
            detail = "the load succeeds; mixed builds may still fail when they are used"
            return _not_reproduced(Seen.NOTHING, detail)
        if problem.stop.where:
            detail = f"the load succeeds here, which says nothing of it {problem.stop.where}"
            return _not_reproduced(Seen.NOTHING, detail)
        return _not_reproduced(Seen.RAN_CLEANLY, "the load succeeds on this machine")

    def _of_a_death(
        self, problem: Problem, scenario: Scenario, environment: Environment, outcome: Outcome
    ) -> Observation:
        """A death that does not name the problem confirms it only if it takes all its files."""
        words = next(filter(_DYING_WORDS.search, reversed(outcome.lines[-3:])), "")
        death = signal.Signals(-outcome.status).name + (f": {words}" if words else "")
        if problem.failure and problem.failure.refusal is not Refusal.UNLOADABLE:
            return _not_runnable(f"{death}, and not the loader's refusal that was predicted")
        for part in _parts(problem, scenario):
            if self._trials.outcome(environment, part).status == outcome.status:
                return _not_runnable(f"{death}, but `{part[-1].step}` dies so without the rest")
        return _confirmed(death)


def _predicted_message(problem: Problem, outcome: Outcome) -> str:
    """The line in which a process that failed names the problem."""
    if outcome.status in (0, NOT_LOADED):
        return ""
    failure = problem.failure
    wanted = problem.names[:_SEARCHED_NAMES] if problem.through_symbols else ["already"]
    if failure and failure.refusal is not Refusal.SYMBOL:
        wanted = [*wanted, failure.message]
    if failure and failure.refusal is Refusal.UNLOADABLE:
        wanted = [failure.file.file_name]
    for line in outcome.lines:
        is_the_loaders = problem.stop or failure or any(text in line for text in _LOADER_ERRORS)
        is_meant = outcome.status != PYTHON_ERROR or is_the_loaders
        if is_meant and any(name in line for name in wanted):
            return line
    return ""


def _parts(problem: Problem, scenario: Scenario) -> Iterator[Sequence[Action]]:
    """Loads that leave out one side of the problem, and so should live."""
    culprits = [file for file in problem.culprits if scenario.has([file])]
    if scenario.program or len(culprits) < 2:
        return
    before = scenario.parent
    while before and before.has(culprits):
        before = before.parent
    if before and before.actions:
        yield before.actions
        last = scenario.actions[-1]
        if last.key and all(top_of(action.key) != top_of(last.key) for action in before.actions):
            yield [last]
    for file in culprits:
        if not set(scenario.process.dependencies(file)).issuperset(culprits):
            yield [Action(Load(file.name), "", file)]


def _confirmed(detail: str) -> Observation:
    return Observation(Seen.FAILED, confirmation=Confirmation(status="confirmed", detail=detail))


def _not_reproduced(seen: Seen, detail: str) -> Observation:
    return Observation(seen, confirmation=Confirmation(status="not-reproduced", detail=detail))


def _not_runnable(detail: str) -> Observation:
    return Observation(confirmation=Confirmation(status="not-runnable", detail=detail))
