"""The audit, from paths to a report."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem
from packaging_tool.base.errors import InputError
from packaging_tool.base.findings import Report
from packaging_tool.base.scratch import private_folder
from packaging_tool.base.steps import Import, Load, Run, Step
from packaging_tool.inputs.build_trees.finding import build_trees
from packaging_tool.inputs.environments import environments
from packaging_tool.inputs.model import Input, Role, real_path
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.reader import Paths, open_inputs
from packaging_tool.model.scenarios.stated import AbsentStepError, check_sequence
from packaging_tool.rules import incomplete_analysis, missing_registration

from . import siblings
from .detecting import main_labels
from .gate import Gate
from .judging import judge, simulators
from .releases import LastRelease, in_place_of_the_new
from .reporting import Examination, report_of
from .request import Request


def audit(
    paths: Paths = (),
    *,
    sequence: Iterable[Import | Load] = (),
    require: Iterable[str] = (),
    neighbours: Paths = (),
    packages: Iterable[str] = (),
    requirements: Paths = (),
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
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
        extras=list(extras),
        groups=list(groups),
        with_packages=list(with_packages),
        with_dependencies=with_dependencies,
        against=list(map(Path, against)),
        against_packages=list(against_packages),
        index=index,
    )
    with examined(request) as examination:
        return report_of(examination, Gate())


@contextmanager
def examined(request: Request) -> Iterator[Examination]:
    """Opens the inputs, and finds their problems. Advice can be worked out until the block ends."""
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
        by_name = None
        if request.fetches:
            from .by_name import ByName

            scratch = stack.enter_context(private_folder())
            by_name = ByName(request, scratch, inputs)
            inputs += by_name.installations()
        published = by_name.last_releases(inputs) if by_name else []
        last += (wheel for release in published for wheel in release.wheels)

        def judged(inputs: list[Input]) -> list[Problem]:
            return problems_of(inputs, replace(request, observe=None), knowledge)

        problems, last_release = problems_of(inputs, request, knowledge), None
        problems += siblings.differences(inputs)
        if by_name:
            problems = by_name.with_the_range_to_declare(problems, judged)
        if request.against or request.against_packages:
            before: list[Problem] = []
            with suppress(
                AbsentStepError
            ):  # it names a new module, so nothing that it finds is old
                before = judged(in_place_of_the_new(inputs, last)) + siblings.differences(last)
            builds = [*last, *(build for release in published for build in release.builds)]
            first = {release.name for release in published if not release.builds}
            last_release = LastRelease(inputs, last, before, builds, first)
            problems += last_release.changes()
        yield Examination(
            inputs=inputs,
            problems=problems,
            knowledge=knowledge,
            last_release=last_release,
            build_trees=trees,
        )


def problems_of(inputs: list[Input], request: Request, knowledge: Knowledge) -> list[Problem]:
    sequence: list[Step] = [*request.sequence]
    if request.program:
        sequence.insert(0, Run(str(request.program)))
    installations = simulators(environments(inputs))
    check_sequence(installations, sequence)
    problems = []
    for done, simulator in enumerate(installations):
        if request.progress:
            request.progress("judging", done, len(installations))
        problems += judge(simulator, knowledge, sequence, request.require).problems
    if request.observe:
        problems = [replace(problem, observed=request.observe(problem)) for problem in problems]
    installed = {item for simulator in installations for item in simulator.environment.inputs}
    problems += incomplete_analysis.left_out(inputs, installed)
    if not any(simulator.environment.binaries for simulator in installations):
        for problem in map(missing_registration.nothing_native, request.require):
            problems.append(replace(problem, inputs=main_labels(inputs)))
    return problems


def _unless_given(program: Path, paths: Paths) -> list[Path]:
    """The program as a neighbour, if it is not among the inputs."""
    if not program.exists():
        return []  # it may be a wheel's member
    is_given = any(real_path(program).is_relative_to(real_path(Path(path))) for path in paths)
    return [] if is_given else [program]
