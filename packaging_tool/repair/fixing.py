"""`fix`, from wheels to repaired wheels."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..atomic import replacing
from ..auditing import run_audit, to_finding
from ..errors import InputError, PackagingToolError
from ..findings import Finding, Report, Severity
from ..gate.policy import through_gate
from ..gate.settings import Settings
from ..inputs.environments import Environment, environments
from ..inputs.model import Binary, Progress
from ..inputs.reader import open_inputs
from ..loader.model import Model
from ..loader.simulate import check_sequence
from ..rules.clash import Clash
from .planning import Planner
from .rewriting import rewrite
from .seals import Seal
from .version_scripts import script_name, version_script
from .wheels import copy_wheel


@dataclass
class Fixed:
    seals: list[Seal] = field(default_factory=list)
    unrepaired: list[Finding] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    report: Report | None = None  # of the repaired wheels


@dataclass(frozen=True)
class Request:
    wheels: Sequence[Path]
    out: Path | None  # None to plan only
    settings: Settings
    goal: Severity
    scripts: bool
    progress: Progress


def fix(request: Request) -> Fixed:
    _check(request)
    settings, fixed = request.settings, Fixed()

    def rate(clash: Clash, environment: Environment) -> Severity | None:
        finding = to_finding(clash, environment)
        kept = through_gate(Report(findings=(finding,), copies=(), checked=()), settings).findings
        return next((one.severity for one in kept if one.rule == clash.rule), None)

    with open_inputs(request.wheels, settings.neighbours, request.progress, whole=True) as inputs:
        models = [Model(environment) for environment in environments(inputs)]
        check_sequence(models, settings.sequence)
        seals: dict[Binary, Seal] = {}
        for done, model in enumerate(models):
            request.progress("planning", done, len(models))
            repair = Planner(model, settings.sequence, rate, request.goal).plan()
            fixed.unrepaired += [to_finding(clash, model.environment) for clash in repair.remaining]
            for seal in repair.seals:
                seals[seal.file] = seals.get(seal.file, seal) | seal
        fixed.seals = list(seals.values())
        if request.out and not fixed.unrepaired:
            with tempfile.TemporaryDirectory(prefix="packaging-tool-") as scratch:
                try:
                    staged = _stage(request, fixed, Path(scratch))
                except OSError as error:
                    raise PackagingToolError(
                        f"cannot write to {scratch}: {error.strerror}"
                    ) from error
                if not fixed.unrepaired:
                    fixed.written = _publish(staged, request.out)
    return fixed


def _check(request: Request) -> None:
    names: dict[str, Path] = {}
    for wheel in request.wheels:
        if wheel.suffix != ".whl" or wheel.is_dir():
            raise InputError(f"{wheel}: not a wheel; pass folders and libraries with --with")
        if names.setdefault(wheel.name, wheel).resolve() != wheel.resolve():
            raise InputError(f"{wheel}: has the same file name as {names[wheel.name]}")
    given = {*map(Path, request.settings.neighbours), *request.wheels}
    places = {one for path in given for one in (path.resolve(), path.parent.resolve() / path.name)}
    for name in names if request.out and not request.scripts else ():
        if request.out and request.out.resolve() / name in places:
            raise InputError(f"{request.out}: holds the input {name}; choose another --out folder")


def _stage(request: Request, fixed: Fixed, scratch: Path) -> list[Path]:
    if request.scripts:
        scripts: dict[Path, Seal] = {}
        for seal in fixed.seals:  # builds for several Pythons may share one name
            scripts.setdefault(scratch / script_name(seal), seal)
        for path, seal in scripts.items():
            path.write_text(version_script(seal), encoding="utf-8")
        return list(scripts)
    staged: list[Path] = []
    for wheel in {wheel.name: wheel for wheel in reversed(request.wheels)}.values():
        replacements = {}
        for number, seal in enumerate(fixed.seals):
            contents = seal.file.elf.contents
            if contents and seal.file.source.wheel == wheel:
                request.progress(
                    f"rewriting file {number + 1} of {len(fixed.seals)}", number, len(fixed.seals)
                )
                replacements[seal.file.location] = scratch / f"{number}.elf"
                rewrite(seal, contents.image.path, replacements[seal.file.location])
        if replacements:
            copy_wheel(wheel, scratch / wheel.name, replacements, request.progress)
        staged.insert(0, scratch / wheel.name if replacements else wheel)
    settings = request.settings
    request.progress("auditing the result", 0, 1)
    fixed.report = through_gate(
        run_audit(staged, settings.sequence, (), settings.neighbours), settings
    )
    fixed.unrepaired = [one for one in fixed.report.findings if one.severity is Severity.ERROR]
    return staged


def _publish(staged: list[Path], out: Path) -> list[Path]:
    targets = [out / path.name for path in staged]
    if targets:
        out.mkdir(parents=True, exist_ok=True)
        with replacing(targets) as partials:
            for source, partial in zip(staged, partials, strict=True):
                shutil.copyfile(source, partial)
    return targets
