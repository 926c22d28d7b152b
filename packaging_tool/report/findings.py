"""Turn a rule's facts into a finding, which is plain text and data."""

from collections.abc import Sequence

from ..facts import Fact
from ..findings import Background, Binding, Finding, Severity
from ..inputs.model import Binary, Input, Role
from ..libraries.catalogue import library_of
from ..plan.events import Reason
from ..rules.clash import Clash, Repair, Rule
from ..rules.engine import Verdict
from ..steps import Import, Mode
from .wording import Wording


def to_finding(verdict: Verdict, inputs: Sequence[Input]) -> Finding:
    rule, clash = verdict
    words, scenario = Wording(rule.name, clash.shown_as), clash.shown_as or clash.scenario
    labels = clash.inputs or [file.source.label for file in clash.files if file.is_given]
    main = (item.label for item in inputs if item.role is Role.MAIN)
    return Finding(
        rule=rule.name,
        severity=clash.severity,
        message=words.of(_headline(clash)),
        fix=words.of(clash.fix),
        files=tuple(file.name for file in clash.files),
        names=tuple(clash.names),
        load_order=tuple(map(str, scenario.steps)) if scenario else (),
        library=clash.library.name if clash.library else "",
        evidence={file.name: words.of(fact) for file, fact in clash.files.items()},
        bindings=tuple(
            Binding(source=hop.source.name, symbol=hop.symbol, target=hop.target.name)
            for hop in clash.hops
        ),
        inputs=tuple(dict.fromkeys(labels or main)),
        _background=_background(rule, clash),
    )


def about_the_settings(rule: Rule, clash: Clash) -> Finding:
    return to_finding(Verdict(rule, clash), ())


def _headline(clash: Clash) -> Fact:
    scenario = clash.scenario
    if not scenario or not scenario.uncertainty:
        return clash.headline
    reason, site, variable, _ = scenario.uncertainty
    imports = "; ".join(str(step) for step in scenario.steps if isinstance(step, Import))
    why = Fact(reason, site=site, variable=variable, imports=imports or "import ...")
    return Fact("uncertain", headline=clash.headline, why=why)


def _background(rule: Rule, clash: Clash) -> Background:
    scenario, modes, sites = clash.scenario, {}, []
    for file in clash.files:
        if scenario and scenario.has([file]):
            mode, _, site = scenario.how_loaded(file)
            modes[file.name] = "starts" if mode is None else f"loaded {mode}"
            sites += [site] if mode and mode & Mode.GLOBAL and site else []
    # Libraries were once told by the look of one name, and UNIQUE objects by their own library.
    guesses = (library_of(name) for name in clash.names[:50])
    former = {library.name if library else "" for library in guesses} | {""}
    return Background(
        subject=" ".join(clash.names) if rule.is_about_a_name else None,
        former_subjects=() if rule.is_about_a_name else tuple(sorted(former)),
        meeting=_meeting(rule, clash),
        modes=modes,
        releases=tuple(dict.fromkeys(file.release for file in clash.files if file.release)),
        sites=tuple(sites),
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
    return tuple(builds) if len(builds) > 1 else tuple(map(str, (clash.shown_as or scenario).steps))


def _build(file: Binary) -> str:
    return file.release or file.distribution
