"""Turn a group of problems into a finding, which is plain text and data."""

from collections.abc import Sequence

from packaging_tool.analysis.problem import Problem, Reach, Seen, Stop
from packaging_tool.base.evidence import Doubt, Origin
from packaging_tool.base.findings import Background, Binding, Finding
from packaging_tool.base.steps import Mode, Step
from packaging_tool.inputs.model import Binary
from packaging_tool.rules import explanation, incomplete_analysis

from .grouping import Group


def finding_of(
    group: Group, safe_order: Sequence[Step] = (), origins: Sequence[Origin] = ()
) -> Finding:
    leader, problems = group.leader, group.problems
    evidence: dict[str, str] = {}
    bindings: dict[tuple[Binary, Binary], Binding] = {}
    for problem in problems:
        for file, text in problem.files.items():
            if file is problem.observed.initialising:
                text += "; its initialisers were running when the process ended"
            evidence.setdefault(file.name, text)
        for source, symbol, target in problem.hops:
            binding = Binding(source=source.name, symbol=symbol, target=target.name)
            bindings.setdefault((source, target), binding)
    return Finding(
        rule=leader.rule.name,
        severity=group.severity,
        message=headline(leader),
        fix=leader.advice,
        files=tuple(evidence),
        names=tuple(dict.fromkeys(name for problem in problems for name in problem.names)),
        load_order=tuple(map(str, leader.steps)),
        library=leader.library.name if leader.library else "",
        evidence=evidence,
        bindings=tuple(dict.fromkeys(bindings.values())),
        inputs=tuple(dict.fromkeys(label for problem in problems for label in problem.inputs)),
        confirmation=leader.observed.confirmation,
        safe_order=tuple(map(str, safe_order)),
        origins=tuple(origins),
        doubts=_open_doubts(leader),
        system=leader.system,
        _background=_background(group),
    )


def headline(problem: Problem) -> str:
    sentence = problem.what
    if problem.stop and problem.scenario:
        steps = problem.scenario.told(*problem.files)
        sentence = f"{steps} {_verb(problem, problem.stop)}: {problem.what}"
    elif problem.reach is Reach.CAUGHT:
        sentence += "; the code catches that, and goes on"
    return f"{sentence}; {problem.observed.remark}" if problem.observed.remark else sentence


def _verb(problem: Problem, stop: Stop) -> str:
    verb, where = stop
    seen = problem.observed.seen
    if seen is Seen.RAN_CLEANLY:
        phrase = f"ran cleanly, although it was predicted to {verb}"
    elif seen in (Seen.GOT_PAST, Seen.PROBED):
        phrase = "met an error"
    elif problem.reach is Reach.CAUGHT and seen is not Seen.FAILED:
        phrase = "catches an error and goes on"
    else:
        phrase = f"may {verb}" if _open_doubts(problem) else f"{verb}s"
    return f"{phrase} {where}".rstrip()


def _open_doubts(problem: Problem) -> tuple[Doubt, ...]:
    return () if problem.observed.seen is Seen.FAILED else problem.doubts


def _background(group: Group) -> Background:
    leader, problems = group.leader, group.problems
    modes: dict[str, str] = {}
    sites = []
    for problem in problems:
        for file in problem.files:
            if problem.scenario and file.name not in modes and problem.scenario.has([file]):
                mode, _, site = problem.scenario.how_loaded(file)
                modes[file.name] = "starts" if mode is None else f"loaded {mode}"
                if mode and mode & Mode.GLOBAL and site:
                    sites.append(site)
    releases = (file.release for problem in problems for file in problem.files if file.release)
    others = (f"{first.rule.name}: {headline(first)}" for first, *_ in group.causes[1:])
    is_a_gap = leader.rule is incomplete_analysis.RULE
    return Background(
        subject=leader.subject,
        culprits=tuple(file.name for problem in problems for file in problem.culprits),
        not_checked=(leader.not_checked or leader.what) if is_a_gap else "",
        modes=modes,
        releases=tuple(dict.fromkeys(releases)),
        sites=tuple(sites),
        also=tuple(dict.fromkeys(others)),
        works_below=dict(leader.works_below),
        page=explanation(leader.rule.name),
        is_always_shown=leader.rule.is_always_shown,
        explains_the_end=leader.observed.blame,
    )
