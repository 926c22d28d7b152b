"""One build: compile, choose hosts, link, and audit."""

import os
import shutil
import sysconfig
from collections.abc import Sequence

from packaging_tool.base.steps import Import, Load
from packaging_tool.commands.choose_host.choice import choose_host
from packaging_tool.commands.choose_host.outcome import Choice

from . import profiles
from .bolt import Bolt
from .checking import audit_site
from .commands import Commands
from .graph import contents, duplicated_libraries
from .linking import Linking
from .ninja_file import Edge
from .one_mlir import c_api_of, moves
from .outcome import Built
from .python_files import check_none_is_the_projects, mirror_python
from .runner import Job, Log, run_ninja
from .statistics import read_statistics, record_build
from .targets import AUTO, Kind, Project, Target
from .toolchain import Toolchain
from .training import train

# Each tree has the installed layout. The probe lacks the registrations that still need a host.
# Only a finished build reaches the site, so one that fails in training leaves the last in place.
_SITE, _PROBE, _INSTRUMENTED = "site", "probe", "instrumented"
_BEFORE_BOLT, _AFTER_BOLT = "bolt-input", "bolt-output"
_LONG_AGO = 400_000_000  # seconds since 1970; a zip file cannot hold much earlier times


def build(
    project: Project, log: Log, pgo: bool = False, jobs: int | None = None, bolt: bool = False
) -> Built:
    if (pgo or bolt) and not project.train:
        raise project.table.error("pgo.train", "is required for a profile-guided build")
    builder = _Builder(project, log, jobs)
    check_none_is_the_projects(project)
    for part in project.upstream:
        if str(part.major) != builder.toolchain.llvm.major:
            problem = (
                f"{part.folder} is MLIR {part.major}, but llvm-config is of version "
                f"{builder.toolchain.llvm.major}"
            )
            raise part.table.error("mlir-source", problem)
    outcome = builder.outcome
    statistics_file = builder.folder.parent / "statistics.json"
    statistics = read_statistics(statistics_file)
    is_linked = builder.make(pgo, bolt)
    record_build(statistics_file, statistics, project.targets, builder.jobs)
    outcome.statistics = {name: statistics[name] for name in project.targets}
    if is_linked:
        outcome.report = audit_site(project, builder.toolchain, outcome.site, builder.hosts)
    return outcome


class _Builder:
    """The steps of one build, and what they have run so far."""

    def __init__(self, project: Project, log: Log, jobs: int | None) -> None:
        self._project, self._log = project, log
        self._options = [f"-j{jobs}"] if jobs else []
        self.toolchain = Toolchain(project)
        self.folder = project.root / "build/packaging-tool" / str(sysconfig.get_config_var("SOABI"))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.outcome = Built(self.folder / _SITE)
        self.jobs: list[Job] = []
        self.hosts: dict[str, str] = {}  # of the registrations

    def make(self, pgo: bool, bolt: bool) -> bool:
        """False if a registration has no safe host."""
        project, folder = self._project, self.folder
        rewriter = Bolt(project, self.toolchain, self._log) if bolt else None
        flags: list[str] = []
        if pgo:
            if not self._link(_INSTRUMENTED, profiles.instrumenting_flags(folder / "profile"), []):
                return False
            written = train(project, folder / _INSTRUMENTED, folder / "profile", self._log)
            flags = profiles.optimising_flags(self.toolchain, folder / "profile", written)
        if not rewriter:
            return self._link(_SITE, flags, ["-s"] if project.strip else [])
        if pgo and not self.toolchain.is_clang:  # BOLT splits functions itself
            flags.append("-fno-reorder-blocks-and-partition")
        if not self._link(_BEFORE_BOLT, flags, ["-Wl,--emit-relocs"]):
            return False
        rewriter.optimise(folder / _BEFORE_BOLT, folder / _AFTER_BOLT)
        for target in project.linked:
            # Older than its inputs, so that a later plain build links it again.
            os.utime(folder / _AFTER_BOLT / target.path, (_LONG_AGO, _LONG_AGO))
        shutil.rmtree(folder / _SITE, ignore_errors=True)
        (folder / _AFTER_BOLT).rename(folder / _SITE)
        return True

    def _link(self, tree: str, profile_flags: Sequence[str], link_flags: Sequence[str]) -> bool:
        project = self._project
        commands = Commands(project, self.toolchain, self.folder, profile_flags)
        edges = list(commands.compiling())
        self._remove_stale_generated(edges)
        if any(c_api_of(project, target, {}) for target in project.targets.values()):
            self._run(edges)  # the dependents' objects tell what the C API library must export
        hosts = {
            target.name: target.host for target in project.registrations if target.host != AUTO
        }
        if homeless := [target for target in project.registrations if target.host == AUTO]:
            self._make_tree(_PROBE, [*edges, *Linking(commands).edges(_PROBE, hosts, [])])
            names = {target.path: target.name for target in project.linked}
            for registration in homeless:
                choice = self._choose(commands, registration)
                self.outcome.choices[registration.name] = choice
                if choice.host is None:
                    return False
                hosts[registration.name] = names[choice.host]
        self.outcome.duplicates = list(duplicated_libraries(project, hosts))
        self.hosts, self.outcome.moves = hosts, list(moves(project, hosts))
        self._make_tree(tree, [*edges, *Linking(commands).edges(tree, hosts, link_flags)])
        return True

    def _remove_stale_generated(self, edges: list[Edge]) -> None:
        """A header that is no longer generated would still be found, and hide the mistake."""
        outputs = {self.folder / edge.output for edge in edges}
        for path in (self.folder / "generated").rglob("*"):
            if path.is_file() and path not in outputs:
                path.unlink()

    def _make_tree(self, tree: str, edges: list[Edge]) -> None:
        self._run(edges)
        mirror_python(self._project, self.folder, self.folder / tree)

    def _run(self, edges: list[Edge]) -> None:
        self.jobs += run_ninja(self.toolchain.ninja, self.folder, edges, self._options, self._log)

    def _choose(self, commands: Commands, registration: Target) -> Choice:
        project = self._project
        statics = contents(project, registration, {}).of_kind(Kind.STATIC)
        objects = [name for target in (registration, *statics) for name in commands.objects(target)]
        targets = {target.path: target for target in project.linked}
        modules = [
            path.partition(".")[0]
            for path, t in targets.items()
            if "/" not in path and t.kind is Kind.EXTENSION
        ]
        sequence: Sequence[Import | Load] = project.settings.sequence or [
            Import(name) for name in (*project.packages, *modules)
        ]
        if not sequence:
            raise registration.table.error("host", 'is "auto", but there is no package to import')
        choice = choose_host(
            [self.folder / _PROBE],
            [self.folder / name for name in objects],
            sequence,
            lambda path: path in targets and targets[path].hide_llvm,
            project.settings.neighbours,
        )
        ours = [
            candidate
            for candidate in choice.candidates
            if candidate.file in targets and targets[candidate.file].install
        ]
        return Choice(ours)
