"""`fix`, from wheels to repaired wheels."""

import itertools
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.grouping import grouped
from packaging_tool.auditing.judging import simulators
from packaging_tool.auditing.reporting import Examination, report_of
from packaging_tool.auditing.telling import finding_of
from packaging_tool.base import limits
from packaging_tool.base.atomic import replacing
from packaging_tool.base.errors import InputError, PackagingToolError
from packaging_tool.base.findings import Report, Severity
from packaging_tool.base.scratch import private_folder
from packaging_tool.inputs.environments import Environment, environments
from packaging_tool.inputs.model import Binary, Input, Progress, Role, real_path
from packaging_tool.inputs.reader import naming_corrupt_files, open_inputs
from packaging_tool.inputs.wheel import extract, installed_name, list_members
from packaging_tool.model.scenarios.simulator import Simulator
from packaging_tool.model.scenarios.stated import check_sequence
from packaging_tool.rules.incomplete_analysis import left_out

from .edits import Edits, UnsafeRewriteError
from .loading import LoadRepair
from .outcome import Change, Fixed
from .planning import Plan, Planner
from .renaming import Renaming
from .rewriting import rewrite
from .version_scripts import script_name, version_script
from .visibility import VisibilityChange
from .wheels import Replacement, copy_wheel


@dataclass(frozen=True)
class Request:
    """What to repair, and where to put it."""

    wheels: Sequence[Path]
    out: Path | None  # None to plan only
    gate: Gate
    goal: Severity
    scripts: bool
    progress: Progress


@dataclass
class _Learnt:
    """What one round hands to the next."""

    knowledge: Knowledge = field(default_factory=Knowledge)
    installations: list[list[Simulator]] = field(default_factory=list)  # by environment

    def simulators(self, found: list[Environment]) -> list[Simulator]:
        """The Python code loads the same files as before, unless one was renamed."""
        if not self.installations:
            self.installations = [simulators([environment]) for environment in found]
        pairs = zip(found, self.installations, strict=True)
        return [simulator.on(environment) for environment, some in pairs for simulator in some]


def fix(request: Request) -> Fixed:
    _check(request)
    fixed, wheels = Fixed(), list({wheel.name: wheel for wheel in request.wheels}.values())
    learnt = _Learnt()
    with private_folder() as scratch, ExitStack() as opened:
        neighbours, progress = request.gate.settings.neighbours, request.progress
        inputs = opened.enter_context(open_inputs(wheels, neighbours, progress))
        # Each round audits what the last one wrote, so the result is always audited.
        for number in range(limits.REPAIR_ROUNDS):
            (folder := scratch / str(number)).mkdir()
            with naming_corrupt_files(inputs):
                staged = _round(request, inputs, learnt, folder, fixed)
            if staged is None:
                break
            wheels = staged
            if request.scripts:
                break
            written = [path for path in staged if path.parent == folder]
            inputs = _replaced(inputs, opened.enter_context(open_inputs(written, (), progress)))
        else:
            raise PackagingToolError(
                f"the repair has not settled after {limits.REPAIR_ROUNDS} rounds"
            )
        if request.out and not fixed.has_failed:
            fixed.written = _publish(wheels, request.out)
    return fixed


def _check(request: Request) -> None:
    names: dict[str, Path] = {}
    for wheel in request.wheels:
        if wheel.suffix != ".whl" or wheel.is_dir():
            raise InputError(f"{wheel}: not a wheel; pass folders and libraries with --with")
        if real_path(names.setdefault(wheel.name, wheel)) != real_path(wheel):
            raise InputError(f"{wheel}: has the same file name as {names[wheel.name]}")
    neighbours = list(map(Path, request.gate.settings.neighbours))
    places = set(map(real_path, (*neighbours, *request.wheels)))
    if not request.out or request.scripts:
        return
    for name in names:
        target = real_path(request.out / name)
        is_a_neighbour = target.exists() and not places.isdisjoint(target.parents)
        if target in places or is_a_neighbour:
            raise InputError(f"{request.out}: holds the input {name}; choose another --out folder")


def _replaced(inputs: list[Input], written: list[Input]) -> list[Input]:
    """A wheel that did not change is not read again."""
    by_name = {Path(item.label).name: item for item in written}
    return [
        by_name.get(Path(item.label).name, item) if item.role is Role.MAIN else item
        for item in inputs
    ]


def _round(
    request: Request, inputs: list[Input], learnt: _Learnt, folder: Path, fixed: Fixed
) -> list[Path] | None:
    """The wheels with this round's changes, or the version scripts. None if it made neither."""
    gate, knowledge = request.gate, learnt.knowledge
    plans = _plans(request, inputs, learnt)
    changes: dict[Binary, VisibilityChange] = {}
    for change in (change for plan in plans for change in plan.changes):
        changes[change.file] = changes.get(change.file, change) | change
    renamings = list(dict.fromkeys(renaming for plan in plans for renaming in plan.renamings))
    repairs = list(dict.fromkeys(repair for plan in plans for repair in plan.load_repairs))
    fixed.refusals = list(dict.fromkeys(text for plan in plans for text in plan.refusals))
    remaining = [problem for plan in plans for problem in plan.remaining]
    fixed.unrepaired = list(map(finding_of, grouped(remaining, gate.severity)))
    if (renamings or repairs) and request.scripts:
        fixed.refusals += [f"rename {each.old} with a version script" for each in renamings]
        fixed.unrepaired += _audit(inputs, plans, knowledge, gate).findings[:1]
    if fixed.unrepaired:
        fixed.has_failed = True
        return None
    if not changes and not renamings and not repairs and not request.scripts:
        fixed.report = _audit(inputs, plans, knowledge, gate)
        return None
    if renamings or repairs:
        learnt.installations.clear()
    fixed.changes += _described(request, list(changes.values()), renamings, repairs)
    try:
        if request.scripts:
            return _write_scripts(list(changes.values()), folder)
        if not request.out and not renamings and not repairs:
            return None
        main = [item for item in inputs if item.role is Role.MAIN]
        return [
            _stage(item, changes, renamings, repairs, folder, request.progress) for item in main
        ]
    except UnsafeRewriteError as error:
        findings = _audit(inputs, plans, knowledge, gate).findings
        fixed.unrepaired = [each for each in findings if each.severity.rank >= request.goal.rank]
        fixed.refusals.append(f"rewrite {error}")
        fixed.has_failed = True
        return None
    except OSError as error:
        raise PackagingToolError(f"cannot write to {folder.parent}: {error.strerror}") from error


def _plans(request: Request, inputs: list[Input], learnt: _Learnt) -> list[Plan]:
    sequence, knowledge = request.gate.settings.sequence, learnt.knowledge
    installations, plans = learnt.simulators(environments(inputs)), []
    check_sequence(installations, sequence)
    for done, simulator in enumerate(installations):
        request.progress("planning", done, len(installations))
        planner = Planner(
            simulator, knowledge, sequence, request.gate, request.goal, request.scripts
        )
        plans.append(planner.plan())
    return plans


def _audit(inputs: list[Input], plans: list[Plan], knowledge: Knowledge, gate: Gate) -> Report:
    problems = [problem for plan in plans for problem in plan.judgement.problems]
    installed = {
        item for plan in plans for item in plan.judgement.context.scenarios.environment.inputs
    }
    problems += left_out(inputs, installed)
    return report_of(Examination(inputs=inputs, problems=problems, knowledge=knowledge), gate)


def _described(
    request: Request,
    changes: list[VisibilityChange],
    renamings: list[Renaming],
    repairs: list[LoadRepair],
) -> list[Change]:
    given = {wheel.name: str(wheel) for wheel in request.wheels}
    rows = [(renaming.old, renaming.wheel, str(renaming)) for renaming in renamings]
    for change in itertools.chain[LoadRepair | VisibilityChange](repairs, changes):
        rows.append((change.file.name, change.file.source, str(change)))
    return [Change(file, given[Path(wheel.label).name], text) for file, wheel, text in rows]


def _write_scripts(changes: list[VisibilityChange], folder: Path) -> list[Path]:
    scripts: dict[Path, VisibilityChange] = {}
    for change in changes:  # builds for several Pythons may share one name
        scripts.setdefault(folder / script_name(change), change)
    for path, change in scripts.items():
        path.write_text(version_script(change), encoding="utf-8")
    return list(scripts)


def _stage(
    wheel: Input,
    changes: dict[Binary, VisibilityChange],
    renamings: list[Renaming],
    repairs: list[LoadRepair],
    folder: Path,
    progress: Progress,
) -> Path:
    archive = wheel.wheel or Path(wheel.label)
    own = [renaming for renaming in renamings if renaming.wheel is wheel]
    members = {installed_name(m.filename)[1]: m for m in list_members(archive, wheel.label)}
    replacements = {}
    for number, file in enumerate(wheel.binaries):
        change = changes.get(file, VisibilityChange(file))
        paths = (repair.search_path for repair in repairs if repair.file is file)
        edits = Edits(
            hidden=change.hidden,
            protected=change.protected,
            makes_local=change.makes_local,
            clears_stack=LoadRepair(file) in repairs,
            names={renaming.old: renaming.new for renaming in own if renaming.affects(file)},
            search_paths=tuple(filter(None, paths)),
        )
        if edits == Edits():
            continue
        progress(f"rewriting files of {archive.name}", number, len(wheel.binaries))
        original, path = folder / "original.elf", folder / f"{number}.elf"
        extract(archive, members[file.location], original)
        try:
            rewrite(file.elf, edits, original, path)
        except UnsafeRewriteError as error:
            raise UnsafeRewriteError(f"{file}: {error}") from error
        original.unlink()
        name = edits.names.get(file.file_name, file.file_name)
        replacements[file.location] = Replacement(path, name)
    if not replacements:
        return archive
    copy_wheel(archive, folder / archive.name, replacements, progress)
    for replacement in replacements.values():
        replacement.path.unlink()
    return folder / archive.name


def _publish(staged: list[Path], out: Path) -> list[Path]:
    targets = [out / path.name for path in staged]
    if targets:
        out.mkdir(parents=True, exist_ok=True)
        with replacing(targets) as partials:
            for source, partial in zip(staged, partials, strict=True):
                shutil.copyfile(source, partial)
    return targets
