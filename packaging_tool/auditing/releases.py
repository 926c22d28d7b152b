"""Compare a release with the last one."""

from collections.abc import Collection, Iterator, Sequence

from packaging_tool.analysis.problem import Problem
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.tags import (
    are_builds_for_one_place,
    is_for_another_loader,
    platforms,
    share_a_python,
)
from packaging_tool.rules import changed_interface, incomplete_analysis, lost_modules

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
        self,
        inputs: Sequence[Input],
        last: Sequence[Input],
        its_problems: Sequence[Problem],
        builds: Sequence[Input],
        first_releases: Collection[str],
    ) -> None:
        """`builds` are all of its wheels, also those that were not read."""
        self._builds, self._first_releases = builds, first_releases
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

    @property
    def versions(self) -> list[str]:
        """What was compared with."""
        audited = {item.distribution for item in self._partners}
        own = (build for build in self._builds if build.wheel and build.distribution in audited)
        return sorted({f"{build.distribution}=={build.version}" for build in own})

    def changes(self) -> Iterator[Problem]:
        given = [new for new in self._partners if not new.fetched_for]
        for new, olds in self._partners.items():
            for old in olds:
                yield from changed_interface.changes(old, new)
                yield from lost_modules.since_the_last_release(old, new)
            if new.distribution in self._first_releases:
                yield changed_interface.first_release(new)
            elif not olds and new.binaries and new in given:
                is_known = any(
                    _is_the_same_project(each, old) for each in given for old in self._builds
                )
                yield incomplete_analysis.not_compared(new, is_a_mistake=not is_known)
        yield from self._dropped([new for new in given if _is_for_linux(new)])

    def _dropped(self, wheels: list[Input]) -> Iterator[Problem]:
        for old in filter(_is_for_linux, {build.label: build for build in self._builds}.values()):
            own = [new for new in wheels if new.distribution == old.distribution]
            # A hook sees one wheel at a time, and so knows nothing of the others.
            if len(own) < 2 or any(are_builds_for_one_place(new, old) for new in own):
                continue
            has_its_python = any(share_a_python(new, old) for new in own)
            has_its_platform = any(platforms(new) & platforms(old) for new in own)
            yield changed_interface.dropped_build(old, has_its_python and has_its_platform)


def _is_the_same_project(new: Input, old: Input) -> bool:
    if not new.wheel and not old.wheel:
        return True  # folders and loose files have no name to tell by
    return new.distribution == old.distribution


def _partners(new: Input, last: Sequence[Input]) -> list[Input]:
    return [
        old for old in last if _is_the_same_project(new, old) and are_builds_for_one_place(new, old)
    ]


def _is_for_linux(item: Input) -> bool:
    return bool(platforms(item)) and not is_for_another_loader(item)
