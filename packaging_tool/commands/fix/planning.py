"""Choose the files to change from the findings' own bindings, and check the choice in the model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem, Repair
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.judging import Judgement, judge
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Step
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.scenarios.simulator import Simulator

from .loading import LoadRepair, load_repairs
from .renaming import Renaming, renaming_for
from .visibility import VisibilityChange, change_against

Changes = dict[Binary, VisibilityChange]


@dataclass
class Plan:
    """The repair of one installation."""

    judgement: Judgement  # of the unchanged inputs
    changes: list[VisibilityChange] = field(default_factory=list)
    renamings: list[Renaming] = field(default_factory=list)
    load_repairs: list[LoadRepair] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    remaining: list[Problem] = field(default_factory=list)  # errors that none of this ends


class _Knot(NamedTuple):
    """Two files that must be kept apart, or one that must hide its copy."""

    ends: tuple[Binary, ...]  # those of them that a change could be made in, the victim first
    files: tuple[Binary, ...]
    problem: Problem


class Planner:
    """Plans in rounds, each of which takes on all findings and costs one look at the model."""

    def __init__(
        self,
        simulator: Simulator,
        knowledge: Knowledge,
        sequence: Sequence[Step],
        gate: Gate,
        goal: Severity,
        is_for_a_link: bool,
    ) -> None:
        self._simulator, self._knowledge, self._sequence = simulator, knowledge, sequence
        self._gate, self._goal, self._is_for_a_link = gate, goal, is_for_a_link
        self._unchanged = judge(simulator, knowledge, sequence)
        self._originals: dict[Binary, Binary] = {}

    def plan(self) -> Plan:
        plan, changes = Plan(self._unchanged), Changes()
        problems = self._that_count(self._unchanged)
        for problem in problems:
            if problem.rule.repair is Repair.RENAME_LIBRARY:
                renaming, refusals = renaming_for(self._unchanged.context.scenarios, problem)
                if renaming:
                    plan.renamings.append(renaming)
                else:
                    plan.refusals += refusals
        for repair in dict.fromkeys(r for problem in problems for r in load_repairs(problem)):
            if refusal := repair.refusal:
                plan.refusals.append(refusal)
            else:
                plan.load_repairs.append(repair)
        # These change what is loaded, so the rest is planned on the result.
        if plan.renamings or plan.load_repairs:
            return plan
        while better := self._improve(changes, problems):
            changes, problems = better
        plan.changes = list(changes.values())
        plan.remaining = [
            problem for problem in problems if self._gate.severity(problem) is Severity.ERROR
        ]
        return plan

    def _that_count(self, judgement: Judgement) -> list[Problem]:
        left, goal = self._gate.sift(judgement.problems).left, self._goal
        return [problem for problem in left if self._gate.severity(problem).rank >= goal.rank]

    def _weight(self, problems: list[Problem]) -> tuple[int, ...]:
        """How many files have problems of each severity, the worst first."""
        involved = {
            (self._gate.severity(problem), problem.rule, problem.cause, file)
            for problem in problems
            for file in problem.files
        }
        counts = Counter(severity for severity, *_ in involved)
        return tuple(counts[severity] for severity in reversed(Severity))

    def _improve(
        self, changes: Changes, problems: list[Problem]
    ) -> tuple[Changes, list[Problem]] | None:
        sharers: dict[object, set[Binary]] = {}
        for problem in problems:
            sharers.setdefault((problem.rule, problem.cause), set()).update(problem.files)
        knots = [
            knot
            for problem in problems
            if problem.rule.repair is Repair.HIDE_SYMBOLS and problem.through_symbols
            for knot in self._knots(problem, len(sharers[problem.rule, problem.cause]) - 1)
            if knot.ends
        ]
        every = {file for knot in knots for file in knot.ends}
        fewest = _cover(knots)
        for files in dict.fromkeys(map(frozenset, (fewest, every - fewest, every))):
            trial = dict(changes)
            for file in sorted(files, key=lambda file: file.name):
                if change := self._change(file, knots):
                    trial[file] = changes.get(file, change) | change
            if trial != changes and self._weight(after := self._try(trial)) < self._weight(
                problems
            ):
                return trial, after
        return None

    def _knots(self, problem: Problem, rivals: int) -> Iterator[_Knot]:
        """`rivals` is the number of files besides the first that share the problem's cause."""
        original = self._originals.get
        # A file that borrows a library on purpose is not what brings two copies together.
        taken_over = [hop for hop in problem.hops if hop.symbol in hop.source.symbols.exports]
        for source, symbol, target in taken_over or problem.hops:
            files = original(source, source), original(target, target)
            # Hiding a file's own symbols does not change what it imports.
            ends = files if symbol in source.symbols.exports else files[1:]
            is_rival = problem.scenario and source in problem.scenario.process.global_scope
            if is_rival and rivals > 1 and ends == files and _can_change(files[0]):
                ends = files[:1]  # were the interposer hidden, this file would take its place
            yield _Knot(tuple(filter(_can_change, ends)), files, problem)
        if not problem.hops:
            for file in problem.files:
                alone = (original(file, file),)
                yield _Knot(tuple(filter(_can_change, alone)), alone, problem)

    def _change(self, file: Binary, knots: list[_Knot]) -> VisibilityChange:
        """The change to one file that ends all of its knots."""
        related = [knot for knot in knots if file in knot.files]
        others = {other for knot in related for other in knot.files} - {file}
        problems = dict.fromkeys(knot.problem for knot in related)
        return change_against(self._unchanged.context, file, others, problems, self._is_for_a_link)

    def _try(self, changes: Changes) -> list[Problem]:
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
