"""Turn a rule's clash into a finding, which is plain text and data."""

from collections.abc import Sequence

from packaging_tool.analysis.clash import Clash, Repair, Rule
from packaging_tool.base.findings import Background, Binding, Finding, Severity
from packaging_tool.base.steps import Import, Mode
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.known.catalogue import library_of
from packaging_tool.model.python.events import Reason
from packaging_tool.rules import explanation

from .engine import Verdict


def to_finding(verdict: Verdict, inputs: Sequence[Input]) -> Finding:
    rule, clash = verdict
    labels = clash.inputs or [file.source.label for file in clash.files if file.is_given]
    main = (item.label for item in inputs if item.role is Role.MAIN)
    return Finding(
        rule=rule.name,
        severity=clash.severity,
        message=_headline(clash),
        fix=clash.fix,
        files=tuple(file.name for file in clash.files),
        names=tuple(clash.names),
        load_order=tuple(map(str, clash.steps)),
        library=clash.library.name if clash.library else "",
        evidence={file.name: text for file, text in clash.files.items()},
        bindings=tuple(
            Binding(source=hop.source.name, symbol=hop.symbol, target=hop.target.name)
            for hop in clash.hops
        ),
        inputs=tuple(dict.fromkeys(labels or main)),
        _background=_background(rule, clash),
    )


def about_the_settings(rule: Rule, clash: Clash) -> Finding:
    return to_finding(Verdict(rule, clash), ())


def _headline(clash: Clash) -> str:
    uncertainty = clash.scenario and clash.scenario.uncertainty
    if not uncertainty:
        return clash.headline
    if uncertainty.reason is not Reason.NO_LOADER:
        return f"{clash.headline} ({uncertainty})"
    hint = "say how with `--load`"
    if imports := "; ".join(str(step) for step in clash.steps if isinstance(step, Import)):
        hint += f", or see whether native code does: `packaging-tool run -- python -c '{imports}'`"
    return f"{clash.headline} ({uncertainty}; {hint})"


def _background(rule: Rule, clash: Clash) -> Background:
    scenario, modes, sites = clash.scenario, {}, []
    for file in clash.files:
        if scenario and scenario.has([file]):
            mode, _, site = scenario.how_loaded(file)
            modes[file.name] = "starts" if mode is None else f"loaded {mode}"
            sites += [site] if mode and mode & Mode.GLOBAL and site else []
    # Version 1 of the baseline may have taken the subject from any of the first 50 names.
    guesses = map(library_of, clash.names[:50])
    former = {library.name if library else "" for library in guesses} | {""}
    return Background(
        subject=" ".join(clash.names) if rule.is_about_a_name else None,
        former_subjects=() if rule.is_about_a_name else tuple(sorted(former)),
        meeting=_meeting(rule, clash),
        modes=modes,
        releases=tuple(dict.fromkeys(file.release for file in clash.files if file.release)),
        sites=tuple(sites),
        page=explanation(rule.name),
        is_always_shown=rule.is_always_shown,
    )


def _meeting(rule: Rule, clash: Clash) -> tuple[str, ...]:
    """What the finding has in common with others that one change would end too."""
    scenario = clash.scenario
    if not scenario or rule.repair is not Repair.HIDE_SYMBOLS or not clash.through_symbols:
        return ()
    if clash.severity is Severity.NOTE:
        return ()
    if scenario.uncertainty and scenario.uncertainty.reason is not Reason.NO_LOADER:
        return ("uncertain", scenario.uncertainty.site)
    builds = sorted(set(map(_build, clash.files)))
    return tuple(builds) if len(builds) > 1 else tuple(map(str, clash.steps))


def _build(file: Binary) -> str:
    return file.release or file.distribution
