"""Find the fewest files to change, by asking the loader model about each choice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..findings import Severity
from ..inputs.environments import Environment
from ..inputs.model import Binary, Role
from ..libraries.knowledge import Knowledge
from ..loader.model import Model
from ..loader.simulate import exact, simulate
from ..plan.steps import Import, Load
from ..rules.clash import Clash, Context
from ..rules.engine import judge
from .seals import Seal, seal_against

# What changing symbols can do something about.
_SEALABLE = (
    "registered-twice",
    "mixed-copies",
    "shared-unique",
    "captured-library",
    "exported-copy",
)
_MOST_CANDIDATES = 6

Seals = dict[Binary, Seal]
# The severity that a clash counts with; None if the user ignores it.
Rating = Callable[[Clash, Environment], Severity | None]


@dataclass(frozen=True)
class Repair:
    environment: Environment
    seals: list[Seal]
    remaining: list[Clash]  # errors that no sealing ends


class Planner:
    def __init__(
        self, model: Model, sequence: Sequence[Import | Load], rate: Rating, goal: Severity
    ) -> None:
        self._model = simulate(exact(model), sequence)
        self._sequence, self._rate, self._goal = sequence, rate, goal
        self._knowledge = Knowledge()

    def plan(self) -> Repair:
        seals: Seals = {}
        clashes = self._clashes(seals)
        while better := self._improve(seals, clashes):
            seals, clashes = better
        # A later choice can make an earlier one needless.
        for file in list(seals)[:-1]:
            fewer = {other: seal for other, seal in seals.items() if other is not file}
            if self._weight(without := self._clashes(fewer)) <= self._weight(clashes):
                seals, clashes = fewer, without
        errors = [clash for clash in clashes if clash.severity is Severity.ERROR]
        return Repair(self._model.environment, list(seals.values()), errors)

    def _clashes(self, seals: Seals) -> list[Clash]:
        """With the seals applied, but in terms of the original files."""
        changes = {file: seal.applied for file, seal in seals.items()}
        originals = {changed: file for file, changed in changes.items()}
        for changed, file in originals.items():
            self._knowledge.same_code(changed, file)
        environment = self._model.environment.with_replaced(changes)
        model = simulate(exact(self._model, environment), self._sequence) if seals else self._model
        return [
            replace(
                clash,
                severity=severity,
                files={originals.get(f, f): e for f, e in clash.files.items()},
            )
            for clash in judge(Context(model, self._knowledge))
            if (severity := self._rate(clash, environment)) and severity is not Severity.NOTE
        ]

    def _weight(self, clashes: list[Clash], mildest: Severity | None = None) -> tuple[int, ...]:
        levels = [one for one in reversed(Severity) if one.rank >= (mildest or self._goal).rank]
        return tuple(sum(len(c.files) for c in clashes if c.severity is one) for one in levels)

    def _improve(self, seals: Seals, clashes: list[Clash]) -> tuple[Seals, list[Clash]] | None:
        for clash in clashes:
            if clash.severity.rank < self._goal.rank or clash.rule not in _SEALABLE:
                continue
            options = list(self._options(clash, clashes))
            for attempts in ([[seal] for seal in options], [options] * (len(options) > 1)):
                trials = [_extended(seals, attempt) for attempt in attempts]
                results = [(trial, self._clashes(trial)) for trial in trials]
                results = [one for one in results if self._weight(one[1]) < self._weight(clashes)]
                if results:
                    return min(results, key=lambda one: self._merit(*one))
        return None

    def _merit(self, seals: Seals, clashes: list[Clash]) -> tuple[object, ...]:
        return (
            self._weight(clashes),
            len(seals),
            self._weight(clashes, Severity.WARNING),
            sum(file.elf.is_program for file in seals),
            sum(len(seal.protected) for seal in seals.values()),
            sum(file.elf.size for file in seals),
        )

    def _options(self, clash: Clash, clashes: list[Clash]) -> Iterator[Seal]:
        files = [file for file in clash.files if file.source.wheel and file.role is Role.MAIN]
        for file in reversed(files[:_MOST_CANDIDATES]):
            # One rewrite may as well serve all of the file's clashes.
            related = [
                one
                for one in clashes
                if file in one.files
                and one.rule in _SEALABLE
                and one.severity.rank >= self._goal.rank
            ]
            seal = Seal(file, frozenset(), frozenset(), frozenset())
            for one in related:
                seal |= seal_against(
                    self._model, file, [f for f in one.files if f is not file], one
                )
            if seal.local or seal.protected:
                yield seal


def _extended(seals: Seals, more: list[Seal]) -> Seals:
    return seals | {one.file: seals[one.file] | one if one.file in seals else one for one in more}
