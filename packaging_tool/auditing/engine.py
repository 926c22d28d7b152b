"""Run the rules, and reduce their clashes to one for each cause."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.base.findings import Severity
from packaging_tool.base.tracing import span
from packaging_tool.elf.image import release_mappings
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.python.events import Certainty
from packaging_tool.rules import RULES, incomplete_analysis


class Verdict(NamedTuple):
    """A clash, and the rule that found it."""

    rule: Rule
    clash: Clash


def run_rules(context: Context, chosen: Iterable[Rule] = RULES) -> list[Verdict]:
    """The clashes that involve a main input."""
    verdicts = []
    for rule in chosen:
        with span("rule", rule=rule.name):
            clashes = list(rule.check(context)) if rule.check else []
        release_mappings()  # their pages count as our memory
        for clash in clashes:
            was_seen = clash.failure and context.scenarios.is_recorded
            if (
                rule.is_about_the_inputs
                or was_seen
                or any(file.role is Role.MAIN for file in clash.files)
            ):
                reporter = incomplete_analysis.RULE if clash.is_unknown else rule
                verdicts.append(Verdict(reporter, _in_its_scenario(clash)))
    return verdicts


def reduced(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """One for each rule and cause, worst first."""
    groups: dict[tuple[Rule, Hashable], list[Clash]] = {}
    for rule, clash in verdicts:
        groups.setdefault((rule, clash.cause), []).append(clash)
    merged = [Verdict(rule, _merged(clashes)) for (rule, _), clashes in groups.items()]
    causes: dict[Binary | None, list[Verdict]] = {}
    for verdict in merged:
        for file in verdict.clash.files:
            causes.setdefault(file, []).append(verdict)

    def is_restated(effect: Verdict) -> bool:
        candidates = causes.get(next(iter(effect.clash.files), None), ())
        return any(_explains(cause, effect) for cause in candidates)

    kept = [verdict for verdict in merged if not is_restated(verdict)]
    return sorted(
        kept, key=lambda verdict: (-verdict.clash.severity.rank, RULES.index(verdict.rule))
    )


def _in_its_scenario(clash: Clash) -> Clash:
    """Adds the steps. What the inputs' own code may never do is no error."""
    scenario, severity = clash.scenario, clash.severity
    if not scenario:
        return clash
    if scenario.uncertainty and severity is not Severity.NOTE:
        severity = Severity.NOTE if scenario.certainty is Certainty.UNLIKELY else Severity.WARNING
    return replace(clash, severity=severity, steps=scenario.steps(*clash.files))


def _merged(clashes: list[Clash]) -> Clash:
    worst = max(clash.severity.rank for clash in clashes)
    equals = (clash for clash in clashes if clash.severity.rank == worst)
    # The shortest way to it tells a clash best.
    first, *others = sorted(equals, key=lambda clash: clash.scenario.rank if clash.scenario else ())
    files, names = dict(first.files), dict.fromkeys(first.names)
    hops = {(hop.source, hop.target): hop for hop in first.hops}
    for clash in others:
        names |= dict.fromkeys(clash.names)
        for file, evidence in clash.files.items():
            files.setdefault(file, evidence)
        for hop in clash.hops:
            hops.setdefault((hop.source, hop.target), hop)
    return replace(first, files=files, names=list(names), hops=list(hops.values()))


def _explains(cause: Verdict, effect: Verdict) -> bool:
    """Whether `effect` only restates a finding that is at least as bad."""
    clash, other = cause.clash, effect.clash
    if effect.rule not in cause.rule.supersedes or clash.severity is Severity.NOTE:
        return False
    is_as_bad = clash.severity.rank >= other.severity.rank
    return is_as_bad and clash.library is other.library and other.files.keys() <= clash.files.keys()
