"""Find an order of a problem's steps in which nothing goes wrong."""

import functools
import itertools
from collections.abc import Callable, Sequence

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem, Repair
from packaging_tool.base import limits
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Run, Step
from packaging_tool.model.python.source.modules import top_of
from packaging_tool.model.scenarios.scenario import Action, Scenario
from packaging_tool.model.scenarios.simulator import Following, Simulator
from packaging_tool.model.scenarios.view import Scenarios
from packaging_tool.rules import CHECKS

from .detecting import detect
from .grading import grade


def first_that_works(
    steps: Sequence[Step], works: Callable[[Sequence[Step]], bool]
) -> Sequence[Step]:
    """Another order of the steps that `works`, or none."""
    if len(steps) < 2 or isinstance(steps[0], Run):
        return ()
    orders = [(steps[-1], *steps[:-1])]
    if len(steps) <= limits.REORDERED_STEPS:
        orders += itertools.islice(itertools.permutations(steps), 1, None)
    return next(filter(works, dict.fromkeys(orders)), ())


def predicted_order(problem: Problem) -> Sequence[Step]:
    """The problem's steps in an order in which the model finds no error."""
    if not problem.context:
        return ()
    simulator, knowledge = problem.context.scenarios.simulator, problem.context.knowledge
    return first_that_works(problem.steps, functools.partial(works, simulator, knowledge))


def works(
    simulator: Simulator, knowledge: Knowledge, order: Sequence[Step], is_all: bool = False
) -> bool:
    """Whether the order has no error in its packages. Unless it `is_all`, the rest follow it."""
    stated = [simulator.resolve(step) or [] for step in order]
    actions = [action for some in stated for action in some]
    packages = frozenset(
        top_of(action.file.location if action.file else action.key) for action in actions
    )
    other_packages = set(map(top_of, simulator.plan.index.top_level)) - packages

    def is_clean(simulator: Simulator, actions: list[Action]) -> bool:
        if _has_an_error(simulator, knowledge, actions, packages):
            return False
        others = [] if is_all else _all_of(simulator, other_packages)
        return not others or not _has_an_error(simulator, knowledge, actions + others, packages)

    # To assume that an import loads all of its package saves parsing it, if that works too.
    everything = [
        action
        for some in stated
        for action in (*some, *_all_of(simulator, {top_of(part.key) for part in some}))
    ]
    if is_clean(simulator, everything):
        return True
    return is_clean(simulator.following(Following(packages)), actions)


def _all_of(simulator: Simulator, packages: set[str]) -> list[Action]:
    """The imports of every module of the packages that acts on the loader."""
    plan = simulator.plan
    modules = filter(plan.index.is_extension_module, plan.index.extensions)
    keys = (key for key in (*plan.active, *modules) if top_of(key) in packages)
    return [action for key in keys for action in simulator.import_actions(key)]


def _has_an_error(
    simulator: Simulator, knowledge: Knowledge, actions: list[Action], packages: frozenset[str]
) -> bool:
    found: list[Scenario] = []
    simulator.follow(simulator.start, simulator.start_up() + actions, found.append)
    errors = errors_of_order(Scenarios(simulator, found, actions), knowledge)
    involved = (top_of(file.location).partition(".")[0] for error in errors for file in error.files)
    return not packages.isdisjoint(involved)


def errors_of_order(scenarios: Scenarios, knowledge: Knowledge) -> list[Problem]:
    """The errors in these scenarios that another order of their steps might not have."""
    context = Context(scenarios, knowledge, only_loaded=True)
    problems = detect(context, (rule for rule in CHECKS if rule.can_be_confirmed))
    errors = [problem for problem in problems if grade(problem) is Severity.ERROR]
    # A library that the machine lacks, or a stack that it refuses, fails in every order.
    in_every_order = (Repair.ADD_SEARCH_PATH, Repair.CLEAR_STACK)
    return [error for error in errors if error.rule.repair not in in_every_order or error.hops]
