"""Choose the files to change from the findings' own bindings, and check the choice in the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging_tool.analysis.clash import Clash, Repair
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.engine import Verdict
from packaging_tool.auditing.judging import Judgement, judge
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Step
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.scenarios.simulator import Simulator

from .loading import LoadRepair, load_repairs
from .renaming import Renaming, renaming_for
from .visibility import VisibilityChange, change_against

Changes = dict[Binary, VisibilityChange]
# The severity that a verdict counts with; None if the user ignores it.
Rating = Callable[[Verdict], Severity | None]


@dataclass
class Plan:
    """The repair of one installation."""

    judgement: Judgement  # of the unchanged inputs
    changes: list[VisibilityChange] = field(default_factory=list)
    renamings: list[Renaming] = field(default_factory=list)
    load_repairs: list[LoadRepair] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    remaining: list[Verdict] = field(default_factory=list)  # errors that none of this ends


class _Knot(NamedTuple):
    """Two files that must be kept apart, or one that must hide its copy."""

    ends: tuple[Binary, ...]  # those of them that a change could be made in, the victim first
    files: tuple[Binary, ...]
    clash: Clash


class Planner:
    """Plans in rounds, each of which takes on all findings and costs one look at the model."""

    def __init__(
        self,
        simulator: Simulator,
        knowledge: Knowledge,
        sequence: Sequence[Step],
        rate: Rating,
        goal: Severity,
    ) -> None:
        self._simulator, self._knowledge, self._sequence = simulator, knowledge, sequence
        self._rate, self._goal = rate, goal
        self._unchanged = judge(simulator, knowledge, sequence)
        self._originals: dict[Binary, Binary] = {}

    def plan(self) -> Plan:
        plan, changes = Plan(self._unchanged), Changes()
        verdicts = self._that_count(self._unchanged)
        for rule, clash in verdicts:
            if rule.repair is Repair.RENAME_LIBRARY:
                renaming, refusals = renaming_for(self._unchanged.context.scenarios, clash)
                if renaming:
                    plan.renamings.append(renaming)
                else:
                    plan.refusals += refusals
        plan.load_repairs = [repair for verdict in verdicts for repair in load_repairs(verdict)]
        # These change what is loaded, so the rest is planned on the result.
        if plan.renamings or plan.load_repairs:
            return plan
        while better := self._improve(changes, verdicts):
            changes, verdicts = better
        plan.changes = list(changes.values())
        plan.remaining = [
            verdict for verdict in verdicts if verdict.clash.severity is Severity.ERROR
        ]
        return plan

    def _that_count(self, judgement: Judgement) -> list[Verdict]:
        rated = ((verdict, self._rate(verdict)) for verdict in judgement.verdicts)
        return [
            Verdict(rule, replace(clash, severity=severity))
            for (rule, clash), severity in rated
            if severity and severity.rank >= self._goal.rank
        ]

    def _improve(
        self, changes: Changes, verdicts: list[Verdict]
    ) -> tuple[Changes, list[Verdict]] | None:
        knots = [
            knot
            for rule, clash in verdicts
            if rule.repair is Repair.HIDE_SYMBOLS and clash.through_symbols
            for knot in self._knots(clash)
            if knot.ends
        ]
        every = {file for knot in knots for file in knot.ends}
        fewest = _cover(knots)
        for files in dict.fromkeys(map(frozenset, (fewest, every - fewest, every))):
            trial = dict(changes)
            for file in sorted(files, key=lambda file: file.name):
                if change := self._change(file, knots):
                    trial[file] = changes.get(file, change) | change
            if trial != changes and _weight(after := self._try(trial)) < _weight(verdicts):
                return trial, after
        return None

    def _knots(self, clash: Clash) -> Iterator[_Knot]:
        original = self._originals.get
        # A file that borrows a library on purpose is not what brings two copies together.
        taken_over = [hop for hop in clash.hops if hop.symbol in hop.source.symbols.exports]
        for source, symbol, target in taken_over or clash.hops:
            files = original(source, source), original(target, target)
            # Hiding a file's own symbols does not change what it imports.
            ends = files if symbol in source.symbols.exports else files[1:]
            is_rival = clash.scenario and source in clash.scenario.process.global_scope
            if is_rival and len(clash.files) > 2 and ends == files and _can_change(files[0]):
                ends = files[:1]  # were the interposer hidden, this file would take its place
            yield _Knot(tuple(filter(_can_change, ends)), files, clash)
        if not clash.hops:
            for file in clash.files:
                alone = (original(file, file),)
                yield _Knot(tuple(filter(_can_change, alone)), alone, clash)

    def _change(self, file: Binary, knots: list[_Knot]) -> VisibilityChange:
        """One rewrite may as well serve all of the file's clashes."""
        related = [knot for knot in knots if file in knot.files]
        others = {other for knot in related for other in knot.files} - {file}
        clashes = dict.fromkeys(knot.clash for knot in related)
        return change_against(self._unchanged.context.scenarios, file, others, clashes)

    def _try(self, changes: Changes) -> list[Verdict]:
        replacements = {file: change.applied for file, change in changes.items()}
        for file, changed in replacements.items():
            self._originals[changed] = file
            self._knowledge.same_code(changed, file)
        simulator = self._simulator.on(self._simulator.environment.with_replaced(replacements))
        return self._that_count(judge(simulator, self._knowledge, self._sequence))


def _can_change(file: Binary) -> bool:
    return bool(file.source.wheel) and file.role is Role.MAIN


def _cover(knots: list[_Knot]) -> set[Binary]:
    """Few files that touch every knot: those in most knots, then libraries, then victims."""
    chosen = {knot.ends[0] for knot in knots if len(knot.ends) == 1}
    counts = Counter(file for knot in knots for file in knot.ends)
    for knot in sorted(knots, key=lambda knot: -max(counts[file] for file in knot.ends)):
        if chosen.isdisjoint(knot.ends):
            chosen.add(min(knot.ends, key=lambda file: (-counts[file], file.elf.is_program)))
    return chosen


def _weight(verdicts: list[Verdict]) -> tuple[int, ...]:
    return tuple(
        sum(len(clash.files) for _, clash in verdicts if clash.severity is severity)
        for severity in reversed(Severity)
    )
