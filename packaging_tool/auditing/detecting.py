"""Run the rules on one set of scenarios."""

from collections.abc import Iterable
from dataclasses import replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Problem, Rule
from packaging_tool.base.tracing import span
from packaging_tool.elf.image import release_mappings
from packaging_tool.inputs.model import Input, Role
from packaging_tool.rules import CHECKS


def detect(context: Context, rules: Iterable[Rule] = CHECKS) -> list[Problem]:
    """The problems that involve a main input."""
    main = main_labels(context.scenarios.environment.inputs)
    found = []
    for rule in rules:
        with span("rule", rule=rule.name):
            problems = list(CHECKS[rule](context))
        release_mappings()  # their pages count as our memory
        for problem in problems:
            was_seen = problem.failure and context.scenarios.is_recorded
            is_ours = any(file.role is Role.MAIN for file in problem.files)
            if rule.is_about_the_inputs or was_seen or is_ours or problem.inputs:
                labels = dict.fromkeys(file.source.label for file in problem.files if file.is_given)
                inputs = problem.inputs or list(labels) or main
                found.append(replace(problem, context=context, inputs=inputs))
    return found


def main_labels(inputs: Iterable[Input]) -> list[str]:
    return [item.label for item in inputs if item.role is Role.MAIN]
