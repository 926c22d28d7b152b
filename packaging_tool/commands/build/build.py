"""One build: compile, choose hosts, link, and audit."""

import fcntl
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace

from packaging_tool.base.findings import Report, Severity
from packaging_tool.base.steps import Import, Load
from packaging_tool.commands.choose_host.outcome import Choice

from . import editable, profiles
from .bolt import Bolt
from .commands import Commands
from .fingerprint import fingerprint
from .graph import contents, duplicated_libraries
from .linking import Linking
from .ninja_file import Edge
from .outcome import Built
from .python_files import check_none_is_the_projects, mirror_python
from .runner import Job, Log, has_no_work, run_ninja
from .sharing import Sharing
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
    with (builder.folder.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several processes may import, and so build, at once
        statistics = read_statistics(statistics_file)
        is_plain = not pgo and not bolt
        # Only the audit can tell whether there are notes.
        outcome.is_unchanged = is_plain and project.fail_on != "note" and builder.is_up_to_date()
        is_linked = outcome.is_unchanged or builder.make(pgo, bolt)
        record_build(statistics_file, statistics, project.targets, builder.jobs)
        outcome.statistics = {name: statistics[name] for name in project.targets}
        if is_linked:
            editable.point_at(project, outcome.site)
            _show_to_clangd(project)
        if is_linked and not outcome.is_unchanged:
            builder.audit(is_plain)
    return outcome


def _show_to_clangd(project: Project) -> None:
    """It looks in `build/`. A file there that is not our link belongs to another build system."""
    link = project.root / "build/compile_commands.json"
    if link.is_symlink() and link.readlink().is_relative_to(project.folder.parent.name):
        link.unlink()
    if not os.path.lexists(link):
        link.symlink_to(project.folder.relative_to(link.parent) / link.name)


class _Builder:
    """The steps of one build, and what they have run so far."""

    def __init__(self, project: Project, log: Log, jobs: int | None) -> None:
        self._project, self._log = project, log
        self._options = [f"-j{jobs}"] if jobs else []
        self.toolchain = Toolchain(project)
        self._sharing = Sharing(project)
        self.folder = project.folder
        self.folder.mkdir(parents=True, exist_ok=True)
        self.outcome = Built(self.folder / _SITE)
        self.jobs: list[Job] = []
        self._passed = self.folder / "passed"  # has the fingerprint of a build with a clean audit

    def _commands(self, profile_flags: Sequence[str] = ()) -> Commands:
        return Commands(self._project, self.toolchain, self._sharing, self.folder, profile_flags)

    def _fingerprint(self) -> str:
        return fingerprint(self._project, self._commands().compiling(), self.outcome.site)

    def is_up_to_date(self) -> bool:
        last = self._passed.read_text() if self._passed.exists() else ""
        is_the_same = bool(last) and last == self._fingerprint()
        return is_the_same and has_no_work(self.toolchain.ninja, self.folder)

    def audit(self, is_plain: bool) -> None:
        outcome = self.outcome
        outcome.report = self._audit_tree(self._project, _SITE)
        if outcome.report.fails(Severity.WARNING) or outcome.duplicates or not is_plain:
            return
        self._passed.write_text(self._fingerprint())

    def _audit_tree(self, project: Project, tree: str) -> Report:
        # Importing the model takes longer than a build with nothing to do.
        from .checking import audit_site

        return audit_site(project, self.toolchain, self.folder / tree)

    def make(self, pgo: bool, bolt: bool) -> bool:
        """False if a registration has no safe host."""
        project, folder = self._project, self.folder
        self._passed.unlink(missing_ok=True)
        rewriter = Bolt(project, self.toolchain, self._log) if bolt else None
        flags: list[str] = []
        if pgo:
            if not self._link(_INSTRUMENTED, profiles.instrumenting_flags(folder / "profile"), []):
                return False
            written = train(project, folder / _INSTRUMENTED, folder / "profile", self._log)
            flags = profiles.optimising_flags(self.toolchain, folder / "profile", written)
        if not rewriter:
            return self._link(_SITE, flags, [], project.strip)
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

    def _link(
        self,
        tree: str,
        profile_flags: Sequence[str],
        link_flags: Sequence[str],
        strips: bool = False,
    ) -> bool:
        project, commands = self._project, self._commands(profile_flags)
        edges = list(commands.compiling())
        self._remove_stale_generated(edges)
        hosts = {
            target.name: target.host for target in project.registrations if target.host != AUTO
        }
        if homeless := [target for target in project.registrations if target.host == AUTO]:
            self._make_tree(_PROBE, edges, Linking(commands, _PROBE, hosts), [], False)
            names = {target.path: target.name for target in project.linked}
            for registration in homeless:
                choice = self._choose(commands, registration)
                if choice.host is None:
                    self._explain(registration, choice)
                    return False
                self.outcome.choices[registration.name] = choice
                hosts[registration.name] = names[choice.host]
        self.outcome.duplicates = list(duplicated_libraries(project, hosts))
        self.outcome.moves = list(self._sharing.moves(hosts))
        self._make_tree(tree, edges, Linking(commands, tree, hosts), link_flags, strips)
        return True

    def _remove_stale_generated(self, edges: list[Edge]) -> None:
        """A header that is no longer generated would still be found, and hide the mistake."""
        outputs = {self.folder / edge.output for edge in edges}
        for path in (self.folder / "generated").rglob("*"):
            if path.is_file() and path not in outputs:
                path.unlink()

    def _explain(self, registration: Target, choice: Choice) -> None:
        """There is no host. If a file cannot load at all, that is the cause to report."""
        project = replace(self._project, settings=replace(self._project.settings, require=()))
        report = self._audit_tree(project, _PROBE)
        if choice.import_fails and report.fails(Severity.ERROR):
            self.outcome.report = report
        else:
            self.outcome.choices[registration.name] = choice
        self.outcome.is_linked = False

    def _make_tree(
        self, tree: str, edges: list[Edge], linking: Linking, flags: Sequence[str], strips: bool
    ) -> None:
        if merging := list(linking.merging()):
            self._run([*edges, *merging])  # the borrowers' code tells what their holder must export
        self._run([*edges, *merging, *linking.edges(flags, strips)])
        mirror_python(self._project, self.folder / tree)

    def _run(self, edges: list[Edge]) -> None:
        self.jobs += run_ninja(self.toolchain.ninja, self.folder, edges, self._options, self._log)

    def _choose(self, commands: Commands, registration: Target) -> Choice:
        from packaging_tool.commands.choose_host.choice import choose_host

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
        holder = self._sharing.holder_of(registration, {})
        choice = choose_host(
            [self.folder / _PROBE],
            [self.folder / name for name in objects],
            sequence,
            lambda path: path in targets and targets[path].hide_llvm,
            project.settings.neighbours,
            lender=holder.path if holder else "",
        )
        ours = [
            candidate
            for candidate in choice.candidates
            if candidate.file in targets and targets[candidate.file].install
        ]
        return replace(choice, candidates=ours)
