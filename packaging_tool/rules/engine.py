"""Run the rules, and reduce their clashes to one for each cause."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from ..elf.image import release_mappings
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..plan.events import Certainty
from ..tracing import span
from . import rules
from .clash import Clash, Rule
from .context import Context


class Verdict(NamedTuple):
    """A clash, and the rule that found it."""

    rule: Rule
    clash: Clash


def run_rules(context: Context, chosen: Iterable[Rule] | None = None) -> list[Verdict]:
    """The clashes that involve a main input."""
    wanted = list(rules() if chosen is None else chosen)
    clashes = {}
    for rule in sorted(wanted, key=lambda rule: rule.reads_code):
        with span("rule", rule=rule.name):
            clashes[rule] = list(rule.check(context)) if rule.check else []
        release_mappings()  # their pages count as our memory
    return [
        Verdict(rule, _capped(clash))
        for rule in wanted
        for clash in clashes[rule]
        if rule.is_about_the_inputs or any(file.role is Role.MAIN for file in clash.files)
    ]


def reduced(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """One for each rule and cause, worst first."""
    groups: dict[tuple[Rule, Hashable], list[Clash]] = {}
    for rule, clash in verdicts:
        groups.setdefault((rule, clash.cause), []).append(clash)
    merged = [Verdict(rule, _merged(clashes)) for (rule, _), clashes in groups.items()]
    causes: dict[Binary | None, list[Verdict]] = {}
    for verdict in merged:
        for file in verdict.clash.files if verdict.rule.supersedes else ():
            causes.setdefault(file, []).append(verdict)

    def is_restated(effect: Verdict) -> bool:
        candidates = causes.get(next(iter(effect.clash.files), None), ())
        return any(_explains(cause, effect) for cause in candidates)

    kept = [verdict for verdict in merged if not is_restated(verdict)]
    return sorted(kept, key=lambda one: (-one.clash.severity.rank, one.rule.rank))


def _capped(clash: Clash) -> Clash:
    """What the inputs' own code may never do is no error."""
    uncertainty = clash.scenario and clash.scenario.uncertainty
    if not uncertainty or clash.severity is Severity.NOTE:
        return clash
    is_opt_in = uncertainty.certainty is Certainty.UNLIKELY
    return replace(clash, severity=Severity.NOTE if is_opt_in else Severity.WARNING)


def _merged(clashes: list[Clash]) -> Clash:
    worst = max(clash.severity.rank for clash in clashes)
    equals = (clash for clash in clashes if clash.severity.rank == worst)
    # The shortest way to it tells a clash best.
    first, *others = sorted(equals, key=lambda one: one.scenario.sort_key if one.scenario else ())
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
    one, other = cause.clash, effect.clash
    if effect.rule not in cause.rule.supersedes or one.severity is Severity.NOTE:
        return False
    is_as_bad = one.severity.rank >= other.severity.rank
    return is_as_bad and one.library is other.library and other.files.keys() <= one.files.keys()
