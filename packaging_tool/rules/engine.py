"""Run the rules, and reduce their clashes to one for each cause."""

import importlib
from collections.abc import Hashable, Iterator
from dataclasses import replace

from ..elf.image import release_mappings
from ..findings import Severity
from ..inputs.model import Role
from ..tracing import span
from . import RULE_NAMES
from .clash import Clash, Context

_OF_THE_CONFIG = "unused-ignore"


def judge(context: Context) -> list[Clash]:
    """The clashes that involve a main input, worst first."""
    groups: dict[tuple[str, Hashable], list[Clash]] = {}
    for clash in _all_clashes(context):
        if clash.rule == "missing-registration" or any(f.role is Role.MAIN for f in clash.files):
            groups.setdefault((clash.rule, clash.cause), []).append(_capped(clash))
    merged = [_merged(clashes) for clashes in groups.values()]
    kept = [clash for clash in merged if not any(_explains(other, clash) for other in merged)]
    return sorted(kept, key=lambda clash: -clash.severity.rank)


def _all_clashes(context: Context) -> Iterator[Clash]:
    for rule in RULE_NAMES:
        if rule != _OF_THE_CONFIG:
            module = importlib.import_module(f"{__package__}.{rule.replace('-', '_')}")
            with span("rule", rule=rule):
                clashes = list(module.check(context))
            release_mappings()  # their pages count as our memory
            yield from (replace(clash, rule=rule) for clash in clashes)


def _capped(clash: Clash) -> Clash:
    """What the inputs' own code may never do is no error."""
    if not clash.scenario or not clash.scenario.doubt or clash.severity is Severity.NOTE:
        return clash
    return replace(
        clash, severity=Severity.WARNING, message=f"{clash.message} ({clash.scenario.doubt})"
    )


def _merged(clashes: list[Clash]) -> Clash:
    worst = max(clash.severity.rank for clash in clashes)
    equals = (clash for clash in clashes if clash.severity.rank == worst)
    # The shortest way to it tells a clash best.
    first, *others = sorted(equals, key=lambda one: one.scenario.effort if one.scenario else ())
    files, names = dict(first.files), dict.fromkeys(first.names)
    hops = {(hop.source, hop.target): hop for hop in first.hops}
    for clash in others:
        names |= dict.fromkeys(clash.names)
        for file, evidence in clash.files.items():
            files.setdefault(file, evidence)
        for hop in clash.hops:
            hops.setdefault((hop.source, hop.target), hop)
    return replace(first, files=files, names=list(names), hops=list(hops.values()))


def _explains(cause: Clash, effect: Clash) -> bool:
    """Whether `effect` only restates a finding that is at least as bad."""
    if cause.library is not effect.library or cause.severity.rank < effect.severity.rank:
        return False
    if (cause.rule, effect.rule) == ("registered-twice", "mixed-copies"):
        return effect.files.keys() <= cause.files.keys()
    keeps_apart = effect.rule == "duplicate-copy"
    mixes = (
        cause.rule in ("registered-twice", "mixed-copies") and cause.severity is not Severity.NOTE
    )
    return keeps_apart and mixes and effect.files.keys() <= cause.files.keys()
