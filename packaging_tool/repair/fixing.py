"""`fix`, from wheels to repaired wheels."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..atomic import replacing
from ..auditing import report_of
from ..errors import InputError, PackagingToolError
from ..findings import Report, Severity
from ..gate.policy import through_gate
from ..gate.settings import Settings
from ..inputs.environments import environments
from ..inputs.model import Binary, Input, Progress, Role, real_path
from ..inputs.reader import open_inputs
from ..inputs.wheel import extract, installed_name, list_members
from ..judging import simulators
from ..libraries.knowledge import Knowledge
from ..outcomes import Change, Fixed
from ..report.findings import to_finding
from ..rules.engine import Verdict
from ..scenarios.stated import check_sequence
from ..scratch import private_folder
from .patching import patch
from .planning import Plan, Planner
from .renaming import Renaming, rewrite_names
from .version_scripts import script_name, version_script
from .visibility import VisibilityChange
from .wheels import Replacement, copy_wheel

_MOST_ROUNDS = 6  # a renamed library loads at last, and may then clash in another way


@dataclass(frozen=True)
class Request:
    """What to repair, and where to put it."""

    wheels: Sequence[Path]
    out: Path | None  # None to plan only
    settings: Settings
    goal: Severity
    scripts: bool
    progress: Progress


def fix(request: Request) -> Fixed:
    _check(request)
    fixed, wheels = Fixed(), list({wheel.name: wheel for wheel in request.wheels}.values())
    with private_folder() as scratch:
        # Each round audits what the last one wrote, so the result is always audited.
        for number in range(_MOST_ROUNDS):
            (folder := scratch / str(number)).mkdir()
            wheels, is_final = _round(request, wheels, folder, fixed)
            if is_final:
                break
        else:
            raise PackagingToolError(f"the repair has not settled after {_MOST_ROUNDS} rounds")
        if request.out and not fixed.unrepaired:
            fixed.written = _publish(wheels, request.out)
    return fixed


def _check(request: Request) -> None:
    names: dict[str, Path] = {}
    for wheel in request.wheels:
        if wheel.suffix != ".whl" or wheel.is_dir():
            raise InputError(f"{wheel}: not a wheel; pass folders and libraries with --with")
        if real_path(names.setdefault(wheel.name, wheel)) != real_path(wheel):
            raise InputError(f"{wheel}: has the same file name as {names[wheel.name]}")
    neighbours = list(map(Path, request.settings.neighbours))
    places = set(map(real_path, (*neighbours, *request.wheels)))
    for name in names if request.out and not request.scripts else ():
        assert request.out
        target = real_path(request.out / name)
        is_a_neighbour = target.exists() and not places.isdisjoint(target.parents)
        if target in places or is_a_neighbour:
            raise InputError(f"{request.out}: holds the input {name}; choose another --out folder")


def _round(
    request: Request, wheels: list[Path], folder: Path, fixed: Fixed
) -> tuple[list[Path], bool]:
    """The files that result, and whether nothing is left to do."""
    settings, knowledge = request.settings, Knowledge()
    with open_inputs(wheels, settings.neighbours, request.progress) as inputs:
        plans = _plans(request, inputs, knowledge)
        changes: dict[Binary, VisibilityChange] = {}
        for change in (change for plan in plans for change in plan.changes):
            changes[change.file] = changes.get(change.file, change) | change
        renamings = list(dict.fromkeys(one for plan in plans for one in plan.renamings))
        fixed.refusals = list(dict.fromkeys(text for plan in plans for text in plan.refusals))
        fixed.unrepaired = [to_finding(one, inputs) for plan in plans for one in plan.remaining]
        if renamings and request.scripts:
            fixed.refusals.append(f"{renamings[0].old} with a version script")
            fixed.unrepaired += _audit(inputs, plans, knowledge, settings).findings[:1]
        if fixed.unrepaired:
            return wheels, True
        if not changes and not renamings and not request.scripts:
            fixed.report = _audit(inputs, plans, knowledge, settings)
            return wheels, True
        fixed.changes += _described(request, list(changes.values()), renamings)
        try:
            if request.scripts:
                return _write_scripts(list(changes.values()), folder), True
            if not request.out and not renamings:
                return wheels, True
            main = [item for item in inputs if item.role is Role.MAIN]
            return [
                _stage(item, changes, renamings, folder, request.progress) for item in main
            ], False
        except OSError as error:
            raise PackagingToolError(
                f"cannot write to {folder.parent}: {error.strerror}"
            ) from error


def _plans(request: Request, inputs: list[Input], knowledge: Knowledge) -> list[Plan]:
    settings = request.settings

    def rate(verdict: Verdict) -> Severity | None:
        finding = to_finding(verdict, inputs)
        kept = through_gate(Report(findings=(finding,), copies=(), checked=()), settings).findings
        return next((one.severity for one in kept if one.rule == finding.rule), None)

    installations, plans = simulators(environments(inputs)), []
    check_sequence(installations, settings.sequence)
    for done, simulator in enumerate(installations):
        request.progress("planning", done, len(installations))
        plans.append(Planner(simulator, knowledge, settings.sequence, rate, request.goal).plan())
    return plans


def _audit(
    inputs: list[Input], plans: list[Plan], knowledge: Knowledge, settings: Settings
) -> Report:
    judgements = [plan.judgement for plan in plans]
    findings = [to_finding(verdict, inputs) for one in judgements for verdict in one.verdicts]
    return through_gate(report_of(inputs, judgements, findings, knowledge), settings)


def _described(
    request: Request, changes: list[VisibilityChange], renamings: list[Renaming]
) -> list[Change]:
    given = {wheel.name: str(wheel) for wheel in request.wheels}

    def label(wheel: Input) -> str:
        return given[Path(wheel.label).name]

    described = [Change(one.old, label(one.wheel), new_name=one.new) for one in renamings]
    for one in changes:
        counts = len(one.hidden), len(one.protected)
        described.append(Change(one.file.name, label(one.file.source), *counts))
    return described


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
    folder: Path,
    progress: Progress,
) -> Path:
    assert wheel.wheel
    own = [renaming for renaming in renamings if renaming.wheel is wheel]
    names = {renaming.old: renaming.new for renaming in own}
    members = {installed_name(m.filename)[1]: m for m in list_members(wheel.wheel, wheel.label)}
    replacements = {}
    for number, file in enumerate(wheel.binaries):
        is_renamed = any(renaming.affects(file) for renaming in own)
        if file in changes or is_renamed:
            progress(f"rewriting files of {wheel.wheel.name}", number, len(wheel.binaries))
            extract(wheel, members[file.location], path := folder / f"{number}.elf")
            if file in changes:
                patch(changes[file], path)
            if is_renamed:
                rewrite_names(path, file.name, names)
            replacements[file.location] = Replacement(
                path, names.get(file.file_name, file.file_name)
            )
    if not replacements:
        return wheel.wheel
    copy_wheel(wheel.wheel, folder / wheel.wheel.name, replacements, progress)
    for replacement in replacements.values():
        replacement.path.unlink()
    return folder / wheel.wheel.name


def _publish(staged: list[Path], out: Path) -> list[Path]:
    targets = [out / path.name for path in staged]
    if targets:
        out.mkdir(parents=True, exist_ok=True)
        with replacing(targets) as partials:
            for source, partial in zip(staged, partials, strict=True):
                shutil.copyfile(source, partial)
    return targets
