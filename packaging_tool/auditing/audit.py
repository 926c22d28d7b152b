"""The audit, from paths to a report."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem
from packaging_tool.base.errors import ConfigError, InputError
from packaging_tool.base.findings import Report
from packaging_tool.base.scratch import private_folder
from packaging_tool.base.steps import Import, Load, Run, Step
from packaging_tool.inputs.build_trees.finding import build_trees
from packaging_tool.inputs.environments import environments
from packaging_tool.inputs.model import Input, Role, real_path
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.reader import Paths, naming_corrupt_files, open_inputs
from packaging_tool.inputs.systems import System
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
    systems: Paths = (),
) -> Report:
    """Predict what loading these wheels, folders or libraries will do, without running them.

    `sequence` states the imports and loads, in place of the inferred ones. `require` lists
    symbols or strings that the import must load. `neighbours` share the process, but only
    findings that involve `paths` are reported. The other arguments are as the flags of their
    names, and those that name packages use the network. Raises `PackagingToolError` on bad input.
    """
    request = Request(
        paths=list(paths),
        sequence=list(sequence),
        require=list(require),
        neighbours=list(neighbours),
        packages=list(packages),
        requirements=list(map(Path, requirements)),
        extras=list(extras),
        groups=list(groups),
        with_packages=list(with_packages),
        with_dependencies=with_dependencies,
        against=list(map(Path, against)),
        against_packages=list(against_packages),
        index=index,
        systems=list(map(Path, systems)),
    )
    with examined(request) as examination:
        return report_of(examination, Gate())


@contextmanager
def examined(request: Request) -> Iterator[Examination]:
    """Opens the inputs, and finds their problems. Advice can be worked out until the block ends."""
    has_inputs = bool(request.paths or request.packages or request.requirements)
    if not has_inputs and not request.systems:
        raise InputError("no wheel, folder, library or package was given")
    if len(request.systems) > 1 and (request.against or request.against_packages):
        raise ConfigError("a release is compared with the last one on one --system at a time")
    if request.observe and any(real_path(path) != Path("/") for path in request.systems):
        raise ConfigError("--confirm cannot be used with --system, in which nothing is run")
    with ExitStack() as stack:
        examiner = _Examiner(request, stack)
        parts = [] if request.systems else [examiner.here()]
        for path in dict.fromkeys(request.systems):
            parts += examiner.on(path, has_inputs)
        yield Examination(
            inputs=list({item.label: item for part in parts for item in part.inputs}.values())
            if len(parts) > 1
            else parts[0].inputs,
            problems=[problem for part in parts for problem in part.problems],
            knowledge=examiner.knowledge,
            last_release=parts[0].last_release,
            build_trees=build_trees(request.build_folders, map(Path, request.paths)),
            systems=list(dict.fromkeys(system for part in parts for system in part.systems)),
        )


class _Examiner:
    """Examines a request's inputs on one system after the other."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self._request, self._stack = request, stack
        self._index = request.index or Index()
        self.knowledge = Knowledge()

    def _open(self, paths: Paths, neighbours: Paths = ()) -> list[Input]:
        request = self._request
        opening = open_inputs(paths, neighbours, request.progress, whole=bool(request.require))
        return self._stack.enter_context(opening)

    def _given(self) -> list[Input]:
        request, neighbours = self._request, list(self._request.neighbours)
        if request.program:
            neighbours += _unless_given(request.program, [*request.paths, *neighbours])
        return self._open(request.paths, neighbours)

    def here(self) -> Examination:
        inputs = self._given()
        if self._index.python_version or self._index.platform:
            from .deploying import deploy_folders

            deploy_folders(inputs, self._index)
        return self._examine(inputs, [], None, self._index)

    def on(self, path: Path, has_inputs: bool) -> Iterator[Examination]:
        from packaging_tool.inputs.places import Place

        from . import deploying

        place = Place(path, self._stack.enter_context(private_folder()), self._index.platform)
        if has_inputs:
            given = self._given()
            pythons = [deploying.python_for(place, given)]
        elif not (pythons := [*place.all_pythons()]):
            raise InputError(
                f"{path}: holds no installed Python package, so there is nothing to judge"
            )
        for python in pythons:
            system, role = place.system(python), Role.NEIGHBOUR if has_inputs else Role.MAIN
            index = deploying.index_for(system, self._index)
            inputs, refused = deploying.installable(given if has_inputs else self._given(), system)
            deploying.deploy_folders(inputs, index)
            installed = place.packages_of(python, role) if python else []
            self._stack.enter_context(naming_corrupt_files(installed))
            part = self._examine(inputs, installed, system, index)
            problems = deploying.with_the_line_to_add([*part.problems, *refused], system)
            yield replace(part, problems=list(problems))

    def _examine(
        self, inputs: list[Input], installed: list[Input], system: System | None, index: Index
    ) -> Examination:
        request, by_name = self._request, None
        last = self._open(request.against) if request.against else []
        if request.fetches:
            from .by_name import ByName

            scratch = self._stack.enter_context(private_folder())
            by_name = ByName(replace(request, index=index), scratch, inputs)
            inputs += by_name.installations()
        inputs += installed
        published = by_name.last_releases(inputs) if by_name else []
        last += (wheel for release in published for wheel in release.wheels)

        def judged(inputs: list[Input]) -> list[Problem]:
            return problems_of(inputs, replace(request, observe=None), self.knowledge, system)

        problems = problems_of(inputs, request, self.knowledge, system)
        problems += siblings.differences(inputs)
        if by_name:
            problems = by_name.with_the_range_to_declare(problems, judged)
        last_release = None
        if request.against or request.against_packages:
            before = siblings.differences(last)
            with suppress(AbsentStepError):  # it names a new module, so none of its finds is old
                before += judged(in_place_of_the_new(inputs, last))
            builds = [*last, *(build for release in published for build in release.builds)]
            first = {release.name for release in published if not release.builds}
            last_release = LastRelease(inputs, last, before, builds, first)
            problems += last_release.changes()
        return Examination(
            inputs=inputs,
            problems=problems,
            last_release=last_release,
            systems=[system] if system else [],
        )


def problems_of(
    inputs: list[Input], request: Request, knowledge: Knowledge, system: System | None = None
) -> list[Problem]:
    sequence: list[Step] = [*request.sequence]
    if request.program:
        sequence.insert(0, Run(str(request.program)))
    installations = simulators(environments(inputs, system))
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
