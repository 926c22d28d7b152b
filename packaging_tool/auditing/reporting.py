"""The last steps of every command: gate the problems, group them, and make the report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem
from packaging_tool.base.evidence import Origin
from packaging_tool.base.findings import Checked, Copy, JudgedOn, Report, Severity
from packaging_tool.base.steps import Step
from packaging_tool.inputs.environments import system_for
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.systems import System
from packaging_tool.inputs.tags import machine_of

from .gate import Gate
from .grouping import Group, grouped
from .orders import predicted_order
from .releases import LastRelease
from .telling import finding_of


@dataclass(frozen=True, kw_only=True)
class Examination:
    """Inputs that are still open, and all of their problems."""

    inputs: Sequence[Input]
    problems: Sequence[Problem]
    knowledge: Knowledge = field(default_factory=Knowledge)
    last_release: LastRelease | None = None
    build_trees: Sequence[Path] = ()
    systems: Sequence[System] = ()  # that the user has named
    safe_order: Callable[[Problem], Sequence[Step]] = predicted_order


def report_of(examination: Examination, gate: Gate) -> Report:
    gate = replace(gate, last_release=examination.last_release)
    left, accepted = gate.sift(examination.problems)
    origins_of = _origin_finder(examination.build_trees)
    findings = []
    for group in grouped(left, gate.severity):
        has_an_order = group.severity is Severity.ERROR and group.leader.rule.can_be_confirmed
        order = examination.safe_order(group.leader) if has_an_order else ()
        findings.append(finding_of(group, order, origins_of(group)))

    inputs = examination.inputs
    main = [item for item in inputs if item.role is Role.MAIN]
    fetched = {f"{item.distribution}=={item.version}" for item in inputs if item.fetched_for}
    systems = examination.systems or [system_for(item) for item in main if item.binaries]
    return Report(
        findings=tuple(findings),
        copies=tuple(_copies(main, examination.knowledge)),
        checked=tuple(
            Checked(input=item.label, elf_files=len(item.binaries), python_files=len(item.sources))
            for item in main
        ),
        suppressed=len(grouped(accepted, gate.severity)),
        packages=tuple(sorted(fetched)),
        systems=tuple(dict.fromkeys(map(_judged_on, systems))),
        compared_with=tuple(gate.last_release.versions if gate.last_release else ()),
    )


def _judged_on(system: System) -> JudgedOn:
    if not system.files:
        return JudgedOn(name=system.label)
    loader = system.files.loader
    c_library = (
        f"{'musl' if loader.is_musl else 'glibc'} {'.'.join(map(str, loader.version or '?'))}"
    )
    facts = (system.release.get("PRETTY_NAME"), c_library, machine_of(loader.abi))
    description = ", ".join(filter(None, facts)) if loader.file else ""
    return JudgedOn(name=system.label, description=description, is_named=system.is_stated)


def _origin_finder(trees: Sequence[Path]) -> Callable[[Group], list[Origin]]:
    if not trees:
        return lambda group: []
    from packaging_tool.analysis.origins import Origins

    origins = Origins(trees)

    def origins_of(group: Group) -> list[Origin]:
        traced = (
            origins.of(file, problem.library, problem.names)
            for problem in group.problems
            for file in problem.files
        )
        return list(dict.fromkeys(filter(None, traced)))

    return origins_of


def _copies(inputs: list[Input], knowledge: Knowledge) -> Iterator[Copy]:
    for item in inputs:
        for file in item.binaries:
            for copy in knowledge.copies(file).values():
                yield Copy(
                    library=copy.library.name,
                    version=copy.version,
                    file=file.name,
                    exported=len(copy.exported),
                    file_size=file.elf.size,
                    input=item.label,
                )
