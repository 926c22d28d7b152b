"""Step back the distributions that an error names, fewest steps first."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.audit import problems_of
from packaging_tool.auditing.deploying import index_for, python_for, with_the_line_to_add
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.reporting import Examination, report_of
from packaging_tool.auditing.request import Request
from packaging_tool.auditing.settings import Settings
from packaging_tool.base import limits
from packaging_tool.base.errors import ConfigError, InputError
from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.scratch import private_folder
from packaging_tool.inputs.model import Input, Progress
from packaging_tool.inputs.packages.choosing import stated_target
from packaging_tool.inputs.packages.fetcher import Fetcher, Wanted, holder_of
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.packages.uv import RefusedError
from packaging_tool.inputs.places import Place
from packaging_tool.inputs.reader import Paths, open_inputs
from packaging_tool.inputs.systems import System

from .outcome import Resolution


def resolve(
    packages: Iterable[str] = (),
    *,
    requirements: Paths = (),
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
    index: Index | None = None,
    systems: Paths = (),
    max_tries: int = limits.RESOLVE_TRIES,
) -> Resolution:
    """Find the newest versions, within the requirements, whose audit has no error.

    This uses the network, and runs no package's code. Raises `PackagingToolError` on bad input.
    """
    wanted = Wanted(
        packages=list(packages),
        files=list(map(Path, requirements)),
        extras=list(extras),
        groups=list(groups),
    )
    return find_versions(
        wanted, index or Index(), Settings(systems=tuple(map(Path, systems))), max_tries
    )


def find_versions(
    wanted: Wanted,
    index: Index,
    settings: Settings,
    max_tries: int,
    progress: Progress | None = None,
    tell: Callable[[str], None] = lambda sentence: None,
) -> Resolution:
    if not wanted.packages and not wanted.files:
        raise InputError("no package or requirements file was given")
    if max_tries < 1:
        raise ConfigError("--max-tries: must be at least 1")
    with private_folder() as scratch, open_inputs(()) as opened, ExitStack() as stack:
        systems = []
        for path in settings.systems:
            place = Place(path, stack.enter_context(private_folder()), index.platform)
            systems.append(place.system(python_for(place, [])))
        if systems:  # one set of versions must serve them all, so it is chosen for the oldest
            index = index_for(min(systems, key=lambda system: system.newest), index)
        fetcher = Fetcher(wanted, index, scratch, progress, whole=bool(settings.require))
        return _Search(fetcher, index, settings, systems, opened, tell).run(max_tries)


@dataclass(frozen=True)
class _Step:
    """Versions to stay below, each with the error that it had."""

    bounds: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def below(self, item: Input, error: Finding) -> "_Step":
        name = item.distribution
        reason = f"{item.version} fails with {_described(error)}"
        bound = error._background.works_below.get(name, item.version)
        return _Step(self.bounds | {name: bound}, self.reasons | {name: reason})

    @property
    def constraints(self) -> list[str]:
        # `<` takes no local version, such as `+cpu`.
        return [
            f"{name}<{version.partition('+')[0]}" for name, version in sorted(self.bounds.items())
        ]


class _Search:
    """Any versions that work differ from a failed try in a distribution that its error names."""

    def __init__(
        self,
        fetcher: Fetcher,
        index: Index,
        settings: Settings,
        systems: Sequence[System],
        opened: list[Input],
        tell: Callable[[str], None],
    ) -> None:
        self._fetcher, self._settings, self._systems = fetcher, settings, systems
        self._opened, self._tell, self._gate = opened, tell, Gate.of(settings)
        self._target, self._knowledge = stated_target(index), Knowledge()
        self._newest, self._gaps = fetcher.fetch(self._target)
        self._reports: dict[frozenset[Input], Report] = {}
        self._tried: list[str] = []

    def run(self, max_tries: int) -> Resolution:
        pending, seen = deque([_Step()]), set()
        while pending and len(self._reports) < max_tries:
            step = pending.popleft()
            inputs = self._fetch(step)
            if inputs is None or not _is_within(inputs, step):
                continue
            report = self._audit(inputs)
            errors = [finding for finding in report.findings if finding.severity is Severity.ERROR]
            if not errors:
                return self._found(inputs, step, report)
            for item in inputs:
                if item.label in errors[0].inputs:
                    older = step.below(item, errors[0])
                    if (key := tuple(older.constraints)) not in seen:
                        seen.add(key)
                        pending.append(older)
        newest = self._reports[frozenset(self._newest)]
        return Resolution(
            versions={}, report=newest, tried=tuple(self._tried), is_complete=not pending
        )

    def _fetch(self, step: _Step) -> list[Input] | None:
        """A version without a wheel is a dead end: to leave it out would pass unjudged."""
        if not step.bounds:
            return self._newest
        try:
            inputs, gaps = self._fetcher.fetch(self._target, constraints=step.constraints)
            if {gap.name for gap in gaps} <= {gap.name for gap in self._gaps}:
                return inputs
        except RefusedError as error:
            if not error.has_no_solution:
                raise
        self._say(f"{', '.join(step.constraints)}: no wheels meet the requirements")
        return None

    def _audit(self, inputs: list[Input]) -> Report:
        if frozenset(inputs) not in self._reports:
            self._opened += inputs  # so that a corrupt file is named
            request = Request(sequence=self._settings.sequence, require=self._settings.require)
            everything = [*inputs, holder_of(self._gaps)]
            problems = [] if self._systems else problems_of(everything, request, self._knowledge)
            for system in self._systems:
                there = problems_of(everything, request, self._knowledge, system)
                problems += with_the_line_to_add(there, system)
            found = Examination(
                inputs=everything,
                problems=problems,
                knowledge=self._knowledge,
                systems=self._systems,
            )
            report = report_of(found, self._gate)
            self._reports[frozenset(inputs)] = report
            changed = [
                f"{item.distribution} {item.version}" for item in inputs if item not in self._newest
            ]
            result = _described(report.findings[0]) if report.fails() else "no errors"
            self._say(f"{', '.join(sorted(changed)) or 'the newest'}: {result}")
        return self._reports[frozenset(inputs)]

    def _say(self, sentence: str) -> None:
        self._tried.append(sentence)
        self._tell(sentence)

    def _found(self, inputs: Sequence[Input], step: _Step, report: Report) -> Resolution:
        chosen = sorted(inputs, key=lambda item: item.distribution)
        moved = {
            item.distribution: "it goes with the versions that were stepped back"
            for item in chosen
            if item not in self._newest
        }
        versions = {
            item.distribution: item.version
            for item in chosen
            if item.binaries or item.distribution in moved
        }
        reasons = moved | step.reasons
        return Resolution(
            versions=versions, report=report, tried=tuple(self._tried), reasons=reasons
        )


def _is_within(inputs: Sequence[Input], step: _Step) -> bool:
    """A lock file keeps its versions, whatever the constraints."""
    bounded = (item for item in inputs if item.distribution in step.bounds)
    return all(Version(item.version) < Version(step.bounds[item.distribution]) for item in bounded)


def _described(error: Finding) -> str:
    between = " and ".join(error._background.releases)
    return f"{error.rule}{f' in {between}' if between else ''}: {error.message}"
