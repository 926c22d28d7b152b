"""Compare a release with the last one."""

from collections.abc import Iterator, Sequence

from packaging_tool.analysis.problem import Problem
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.tags import are_builds_for_one_place
from packaging_tool.rules import changed_interface, incomplete_analysis

from .baseline import Baseline
from .grading import grade


def in_place_of_the_new(inputs: Sequence[Input], last: Sequence[Input]) -> list[Input]:
    """The inputs as they were at the last release."""
    kept = (
        item
        for item in inputs
        if item.role is not Role.MAIN or not any(_is_the_same_project(item, old) for old in last)
    )
    return [*last, *kept]


class LastRelease:
    """For each build of a release, the problems of the last release's builds for its place."""

    def __init__(
        self, inputs: Sequence[Input], last: Sequence[Input], its_problems: Sequence[Problem]
    ) -> None:
        self._partners = {item: _partners(item, last) for item in inputs if item.role is Role.MAIN}
        self._baselines: dict[str, Baseline] = {}
        for new, olds in self._partners.items():
            # A fetched dependency is no part of the release, and is the same in both audits.
            if olds or not new.fetched_for:
                labels = {old.label for old in olds}
                known = (problem for problem in its_problems if labels & set(problem.inputs))
                self._baselines[new.label] = Baseline.of(known, grade)

    def covers(self, problem: Problem, names: Sequence[str]) -> bool:
        """Whether each build that has the problem had it before, and no milder."""
        baselines = [self._baselines[label] for label in problem.inputs if label in self._baselines]
        known = (baseline.covers(problem, names, grade(problem)) for baseline in baselines)
        return bool(baselines) and all(known)

    def changes(self) -> Iterator[Problem]:
        for new, olds in self._partners.items():
            for old in olds:
                yield from changed_interface.changes(old, new)
            if not olds and new.binaries and not new.fetched_for:
                is_alone = not any(self._partners.values())
                yield incomplete_analysis.not_compared(new, is_alone)


def _is_the_same_project(new: Input, old: Input) -> bool:
    if not new.wheel and not old.wheel:
        return True  # folders and loose files have no name to tell by
    return new.distribution == old.distribution


def _partners(new: Input, last: Sequence[Input]) -> list[Input]:
    return [
        old for old in last if _is_the_same_project(new, old) and are_builds_for_one_place(new, old)
    ]
