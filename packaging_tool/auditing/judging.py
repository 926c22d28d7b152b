"""Judge one installation: choose its scenarios, and run the rules on them."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Import, Step
from packaging_tool.base.tracing import span
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.binding import Binder
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.python.events import Reason
from packaging_tool.model.python.plan import plans
from packaging_tool.model.python.source.modules import top_of
from packaging_tool.model.scenarios.inferred import inferred
from packaging_tool.model.scenarios.simulator import ALL_IMPORTS, Following, Simulator
from packaging_tool.model.scenarios.stated import stated
from packaging_tool.rules import CHECKS, missing_dependency, undefined_symbol

from .detecting import detect
from .grading import grade


def simulators(environments: Sequence[Environment]) -> list[Simulator]:
    """One for each installation, and each way in which its Pythons use the loader."""
    found = []
    for environment in environments:
        binder = Binder(environment)
        with span("plan"):
            found += [Simulator(environment, plan, binder) for plan in plans(environment)]
    return found


class Judgement(NamedTuple):
    """An installation's problems, and the scenarios that they come from."""

    context: Context
    problems: list[Problem]


def judge(
    simulator: Simulator,
    knowledge: Knowledge,
    sequence: Sequence[Step] = (),
    require: Sequence[str] = (),
) -> Judgement:
    if sequence:
        simulator = simulator.following(ALL_IMPORTS)
    scenarios = stated(simulator, sequence) if sequence else inferred(simulator)
    context = Context(scenarios, knowledge, require)
    problems = detect(context)
    doubted = [] if sequence else list(filter(_rests_on_an_order, problems))
    if not doubted:
        return Judgement(context, problems)

    # An order that fails may be one that the unparsed imports rule out.
    packages = frozenset(top for problem in doubted for top in _packages(problem))
    packages |= _lenders(doubted, context)
    followed = packages
    if any(map(_providers, doubted)):  # any package's import may make those global
        followed |= set(map(top_of, simulator.plan.index.top_level))
    simulator = simulator.following(Following(followed, _awaited(doubted)))
    closer = Context(inferred(simulator, packages), knowledge, only_loaded=True)
    suspected = {problem.rule for problem in doubted}
    if missing_dependency.RULE in suspected:  # once the library is found, it may lack a symbol
        suspected.add(undefined_symbol.RULE)
    again = detect(closer, filter(suspected.__contains__, CHECKS))
    problems = [problem for problem in problems if not _rests_on_an_order(problem)]
    # What was told by an import may now be told without one, as a damaged file is.
    retold = {(problem.rule, problem.cause) for problem in doubted}
    retold -= {(problem.rule, problem.cause) for problem in problems}
    for problem in again:
        is_retold = not problem.scenario and (problem.rule, problem.cause) in retold
        if is_retold or _is_in_an_import(problem):
            problems.append(problem)
    return Judgement(context, problems)


def _rests_on_an_order(problem: Problem) -> bool:
    is_loud = grade(problem) is not Severity.NOTE
    is_modelled = bool(problem.files) and not problem.rule.is_about_the_inputs
    return is_loud and is_modelled and _is_in_an_import(problem)


def _is_in_an_import(problem: Problem) -> bool:
    scenario = problem.scenario
    if not scenario:
        return False
    is_blocked = scenario.uncertainty and scenario.uncertainty.reason is Reason.BLOCKED
    return bool(is_blocked) or any(isinstance(step, Import) for step in scenario.steps()[-1:])


def _packages(problem: Problem) -> set[str]:
    actions = problem.scenario.actions if problem.scenario else ()
    places = [action.file.location if action.file else action.key for action in actions]
    return set(map(top_of, [*places, *(file.location for file in problem.files)]))


def _awaited(problems: list[Problem]) -> dict[Binary, bool]:
    """The files of the problems, and whether any has them global."""
    files: dict[Binary, bool] = {}
    for problem in problems:
        exposed = problem.scenario.process.global_scope if problem.scenario else {}
        for file in problem.files:
            files[file] = files.get(file, False) or file in exposed
    return files


def _lenders(problems: list[Problem], context: Context) -> set[str]:
    """The packages whose import may load a library or a symbol that another file lacks."""
    names = (name for problem in problems if problem.failure for name in problem.failure.names)
    files = [file for name in names for file in context.namesakes.get(name, ())]
    files += (file for problem in problems for file in _providers(problem))
    return {top_of(file.location).partition(".")[0] for file in files}


def _providers(problem: Problem) -> Sequence[Binary]:
    """The inputs that define a symbol for want of which a load fails."""
    failure = problem.failure
    if failure and failure.refusal is Refusal.SYMBOL and not problem.hops:
        return failure.others
    return ()
