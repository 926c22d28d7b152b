"""The audit, from paths to a report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import (
    Checked,
    Confirmation,
    Copy,
    Finding,
    Report,
    Severity,
    worst_first,
)
from packaging_tool.base.scratch import private_folder
from packaging_tool.base.steps import Import, Load, Run, Step
from packaging_tool.inputs.build_trees.finding import build_trees
from packaging_tool.inputs.environments import Environment, environments
from packaging_tool.inputs.model import Input, Progress, Role, real_path
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.reader import Paths, open_inputs
from packaging_tool.model.scenarios.stated import AbsentStepError, check_sequence
from packaging_tool.rules import incomplete_analysis, missing_registration

from .engine import Verdict
from .judging import Judgement, judge, simulators
from .merging import one_for_each_crash
from .verdicts import to_finding


@dataclass(eq=False, kw_only=True)
class Request:
    """What to audit, and how."""

    paths: Paths = ()
    sequence: Sequence[Import | Load] = ()
    require: Sequence[str] = ()
    neighbours: Paths = ()
    packages: Sequence[str] = ()
    requirements: Sequence[Path] = ()
    with_packages: Sequence[str] = ()
    with_dependencies: bool = False
    against: Sequence[Path] = ()
    against_packages: Sequence[str] = ()
    index: Index | None = None
    program: Path | None = None  # in which the sequence starts, if not in Python
    build_folders: Sequence[Path] = ()
    progress: Progress | None = None
    confirm: Callable[[Verdict, Environment], Confirmation] | None = None

    @property
    def fetches(self) -> bool:
        by_name = self.packages, self.requirements, self.with_packages, self.against_packages
        return self.with_dependencies or any(by_name)


def audit(
    paths: Paths = (),
    *,
    sequence: Iterable[Import | Load] = (),
    require: Iterable[str] = (),
    neighbours: Paths = (),
    packages: Iterable[str] = (),
    requirements: Paths = (),
    with_packages: Iterable[str] = (),
    with_dependencies: bool = False,
    against: Paths = (),
    against_packages: Iterable[str] = (),
    index: Index | None = None,
) -> Report:
    """Predict what loading these wheels, folders or libraries will do, without running them.

    `sequence` states the imports and loads, in place of the inferred ones. `require` lists
    symbols or strings that the import must load. `neighbours` share the process, but only
    findings that involve `paths` are reported. The other arguments are as the flags of their
    names, and those that name packages use the network. Raises `PackagingToolError` on bad input.
    """
    request = Request(
        paths=paths,
        sequence=list(sequence),
        require=list(require),
        neighbours=neighbours,
        packages=list(packages),
        requirements=list(map(Path, requirements)),
        with_packages=list(with_packages),
        with_dependencies=with_dependencies,
        against=list(map(Path, against)),
        against_packages=list(against_packages),
        index=index,
    )
    return one_for_each_crash(run_audit(request))


def run_audit(request: Request) -> Report:
    """The findings are not merged yet, so that the gate can know each by itself."""
    knowledge, paths, neighbours = Knowledge(), list(request.paths), list(request.neighbours)
    if request.program:
        neighbours += _unless_given(request.program, [*paths, *neighbours])
    trees = build_trees(request.build_folders, map(Path, paths))
    with ExitStack() as stack:
        whole = bool(request.require)
        inputs = stack.enter_context(open_inputs(paths, neighbours, request.progress, whole))
        has_paths = any(item.role is Role.MAIN for item in inputs)
        if not has_paths and not request.packages and not request.requirements:
            raise InputError("no wheel, folder, library or package was given")
        last: list[Input] = []
        if request.against:
            last = stack.enter_context(open_inputs(request.against, (), request.progress, whole))
        if request.fetches:
            _add_packages(request, stack.enter_context(private_folder()), inputs, last)
        report = audit_inputs(inputs, request, knowledge, trees)
        if not request.against and not request.against_packages:
            return report
        from .releases import compared, in_place_of_the_new

        before = _audit_last_release(in_place_of_the_new(inputs, last), request, knowledge)
        return compared(report, before, inputs, last)


def _add_packages(request: Request, scratch: Path, inputs: list[Input], last: list[Input]) -> None:
    from packaging_tool.inputs.packages.fetcher import Fetcher
    from packaging_tool.inputs.packages.gathering import Gatherer

    index = request.index or Index()
    gatherer = Gatherer(Fetcher(index, scratch, request.progress), index, inputs)
    inputs += gatherer.packages(request.packages, request.requirements)
    inputs += gatherer.neighbours(request.with_packages, request.with_dependencies)
    last += gatherer.last_release(request.against_packages)
    if gatherer.gaps.unread:
        inputs.append(gatherer.gaps)


def _audit_last_release(inputs: list[Input], request: Request, knowledge: Knowledge) -> Report:
    try:
        return audit_inputs(inputs, replace(request, confirm=None), knowledge)
    except AbsentStepError:  # it names a module that is new, so nothing that it finds is old
        return Report(findings=(), copies=(), checked=())


def audit_inputs(
    inputs: list[Input], request: Request, knowledge: Knowledge, trees: Sequence[Path] = ()
) -> Report:
    sequence: list[Step] = [*request.sequence]
    if request.program:
        sequence.insert(0, Run(str(request.program)))
    installations = simulators(environments(inputs))
    check_sequence(installations, sequence)
    judgements = []
    for done, simulator in enumerate(installations):
        if request.progress:
            request.progress("judging", done, len(installations))
        judgements.append(judge(simulator, knowledge, sequence, request.require))
    findings = _findings(judgements, request, list(trees))
    return report_of(inputs, judgements, findings, knowledge, request.require)


def report_of(
    inputs: list[Input],
    judgements: list[Judgement],
    findings: list[Finding],
    knowledge: Knowledge,
    require: Sequence[str] = (),
) -> Report:
    installed = {
        item for judgement in judgements for item in judgement.context.scenarios.environment.inputs
    }
    left_out = incomplete_analysis.left_out(inputs, installed)
    verdicts = [Verdict(incomplete_analysis.RULE, clash) for clash in left_out]
    if not judgements:
        missing = map(missing_registration.nothing_native, require)
        verdicts += (Verdict(missing_registration.RULE, clash) for clash in missing)
    findings = [*findings, *(to_finding(verdict, inputs) for verdict in verdicts)]
    main = [item for item in inputs if item.role is Role.MAIN]
    return Report(
        findings=tuple(worst_first(findings)),
        copies=tuple(_copies(main, knowledge)),
        checked=tuple(
            Checked(input=item.label, elf_files=len(item.binaries), python_files=len(item.sources))
            for item in main
        ),
        packages=tuple(
            sorted({f"{item.distribution}=={item.version}" for item in inputs if item.fetched_for})
        ),
    )


def _unless_given(program: Path, paths: Paths) -> list[Path]:
    """A program that is not among the inputs becomes a neighbour."""
    if not program.exists():
        return []  # it may be a wheel's member
    is_given = any(real_path(program).is_relative_to(real_path(Path(path))) for path in paths)
    return [] if is_given else [program]


def _findings(judgements: list[Judgement], request: Request, trees: list[Path]) -> list[Finding]:
    """Builds for several Pythons that have one finding report it once."""
    found: dict[object, Finding] = {}
    origins = None
    if trees:
        from packaging_tool.analysis.origins import Origins

        origins = Origins(trees)
    for judgement in judgements:
        environment = judgement.context.scenarios.environment
        for verdict in judgement.verdicts:
            clash, finding = verdict.clash, to_finding(verdict, environment.inputs)
            key = finding.rule, finding.severity, finding.files, finding.message
            if key in found:
                inputs = tuple(dict.fromkeys(found[key].inputs + finding.inputs))
                finding = replace(found[key], inputs=inputs)
            elif (
                clash.severity is Severity.ERROR
                and clash.scenario
                and verdict.rule.can_be_confirmed
            ):
                order = judgement.safe_order(clash.scenario)
                finding = replace(finding, safe_order=tuple(map(str, order)))
            if origins and key not in found:
                traced = (origins.of(file, clash.library, clash.names) for file in clash.files)
                finding = replace(finding, origins=tuple(filter(None, traced)))
            is_open = not finding.confirmation or finding.confirmation.status == "not-runnable"
            if request.confirm and finding.severity is Severity.ERROR and is_open:
                finding = replace(finding, confirmation=request.confirm(verdict, environment))
            found[key] = finding
    return list(found.values())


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
