"""Fetch what an audit asks for by name, for each Python and machine of its wheels."""

from collections.abc import Sequence
from pathlib import Path

from packaging_tool.inputs.model import Input, Role, Unread
from packaging_tool.inputs.targets import Target

from .choosing import stated_target, targets_of
from .fetcher import Fetcher, Wanted, holder_of_gaps, without_a_wheel
from .index import Index
from .installer import RefusedError, UnsupportedTargetError


class Gatherer:
    """What could not be fetched is kept in `gaps`."""

    def __init__(self, fetcher: Fetcher, index: Index, given: Sequence[Input]) -> None:
        self.gaps = holder_of_gaps()
        self._fetcher, self._stated = fetcher, stated_target(index)
        self._audited: dict[Target, list[Input]] = {}
        for item in given:
            if item.role is Role.MAIN:
                for target in targets_of(item, self._stated):
                    self._audited.setdefault(target, []).append(item)
        self._is_by_name_only = not any(item.role is Role.MAIN for item in given)
        if self._is_by_name_only:
            self._audited[self._stated] = []
        self._given_neighbours = [item for item in given if item.role is Role.NEIGHBOUR]

    def packages(self, specifiers: Sequence[str], files: Sequence[Path]) -> list[Input]:
        found = []
        for target, audited in self._audited.items():
            fetched = self._fetch(
                Wanted(specifiers, files, excluded=_names(audited)), target, Role.MAIN
            )
            audited += fetched
            found += fetched
        return list(dict.fromkeys(found))

    def neighbours(self, specifiers: Sequence[str], with_dependencies: bool) -> list[Input]:
        found = []
        for target, audited in self._audited.items():
            wanted = list(specifiers)
            if with_dependencies:
                wanted += (
                    text for item in audited if not item.fetched_for for text in _required(item)
                )
            given = [item for item in self._given_neighbours if target in targets_of(item, target)]
            excluded = _names([*audited, *given])
            found += self._fetch(Wanted(wanted, excluded=excluded), target, Role.NEIGHBOUR)
        return list(dict.fromkeys(found))

    def last_release(self, specifiers: Sequence[str]) -> list[Input]:
        """A Python that the last release had no wheel for is no gap: all is new there."""
        found = []
        for target in self._audited:
            try:
                wanted = Wanted(specifiers, has_dependencies=False)
                found += self._fetcher.fetch(wanted, target, Role.MAIN)[0]
            except UnsupportedTargetError as error:
                self._add_gap(target, error)
        return list(dict.fromkeys(found))

    def _fetch(self, wanted: Wanted, target: Target, role: Role) -> list[Input]:
        if not wanted.specifiers and not wanted.files:
            return []
        try:
            found, left_out = self._fetcher.fetch(wanted, target, role)
        except UnsupportedTargetError as error:
            if self._is_by_name_only:
                raise
            self._add_gap(target, error)
            return []
        except RefusedError as error:
            if len(self._audited) > 1:
                error.args = (f"for {target}: {error}",)
            raise
        self.gaps.unread += (without_a_wheel(name, target) for name in left_out)
        return found

    def _add_gap(self, target: Target, error: UnsupportedTargetError) -> None:
        fix = "download the wheels, and pass them with `--with` or `--against`"
        gap = Unread(
            str(target), f"is judged without packages by name: {error}", fix, may_hide_an_error=True
        )
        if gap not in self.gaps.unread:
            self.gaps.unread.append(gap)


def _names(inputs: Sequence[Input]) -> list[str]:
    return sorted({name for item in inputs for name in item.distributions})


def _required(item: Input) -> list[str]:
    return [str(each) for own in item.distributions.values() for each in own.requirements]
