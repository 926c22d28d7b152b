"""Run a predicted load order for real. The only place where audited code runs."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from packaging_tool.analysis.clash import Clash
from packaging_tool.auditing.engine import Verdict
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.findings import Confirmation
from packaging_tool.base.steps import Import
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary, reading
from packaging_tool.inputs.wheel import installed_name
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.scenarios.plugins import interfaces_of

_PYTHON_ERROR, _NOT_LOADED = 97, 98
_DRIVER = f"""
import ctypes, importlib, json, os, site, sys
roots, steps, expected = json.loads(sys.argv[1])
sys.path[:0] = roots
for root in roots:
    site.addsitedir(root)
try:
    for name, mode in steps:
        importlib.import_module(name) if mode is None else ctypes.CDLL(name, mode)
except BaseException as error:
    while error.__cause__:
        error = error.__cause__
    print("%s: %s" % (type(error).__name__, error), flush=True)
    os._exit({_PYTHON_ERROR})
with open("/proc/self/maps") as file:
    mapped = file.read()
for path in expected:
    if os.path.realpath(path) not in mapped:
        print("%s was not loaded" % os.path.basename(path), flush=True)
        os._exit({_NOT_LOADED})
"""
_DYING_WORDS = re.compile(r"(?i)error|fatal|fail|abort|corrupt|invalid|terminate|free\(")
_LOADER_ERRORS = ("undefined symbol", "version `", "symbol not found", "already registered")


class Confirmer:
    """Installs the wheels in a scratch folder, and runs load orders there."""

    def __init__(self, scratch: Path, python: str, seconds: float) -> None:
        found = shutil.which(python)
        if not found:
            raise ConfigError(f"--python: {python} is not a program")
        self._python = os.path.abspath(found)
        self._scratch, self._seconds = scratch, seconds
        self._sites: dict[Environment, Path] = {}

    def confirm(self, verdict: Verdict, environment: Environment) -> Confirmation:
        rule, clash = verdict
        if not clash.scenario or not rule.can_be_confirmed:
            return Confirmation(status="not-runnable", detail="there is no failing load to run")
        try:
            status, output = self._run(self._command(clash, environment))
        except subprocess.TimeoutExpired:
            return Confirmation(status="not-runnable", detail=f"no end after {self._seconds:g} s")
        except OSError as error:
            return Confirmation(status="not-runnable", detail=error.strerror or str(error))
        lines = [line.strip()[:500] for line in output.splitlines() if line.strip()]
        wanted = clash.names[:200] if clash.through_symbols else ["already"]
        if clash.failure and clash.failure.refusal not in (Refusal.SYMBOL, Refusal.VERSION):
            wanted = [clash.failure.message, clash.failure.file.file_name]
        telling = (line for line in lines if any(name in line for name in wanted))
        named = next(telling, "")
        message = named or (lines[-1] if lines else "")
        if status < 0:
            message = named or next(filter(_DYING_WORDS.search, reversed(lines[-3:])), "")
            detail = signal.Signals(-status).name + (f": {message}" if message else "")
            return Confirmation(status="confirmed", detail=detail)
        if status and status != _NOT_LOADED and named:
            is_loader_error = clash.failure or any(text in named for text in _LOADER_ERRORS)
            if status != _PYTHON_ERROR or is_loader_error:
                return Confirmation(status="confirmed", detail=named)
        if status in (_PYTHON_ERROR, _NOT_LOADED, 127):
            return Confirmation(status="not-runnable", detail=message)
        detail = "the load succeeds; mixed builds may still fail when they are used"
        return Confirmation(status="not-reproduced", detail=f"exit {status}" if status else detail)

    def _command(self, clash: Clash, environment: Environment) -> list[str]:
        assert clash.scenario
        site = self._install(environment)

        def path(file: Binary) -> str:
            return str(file.path or os.path.normpath(site / file.location))

        actions = clash.scenario.actions
        if clash.scenario.program:
            plugins = [action.file for action in actions[1:] if action.file]
            options = [
                interface.option for file in plugins for interface in interfaces_of(file)[:1]
            ]
            if len(options) < len(plugins):
                raise OSError("how the program is told to load its libraries is not known")
            loads = (option + path(file) for option, file in zip(options, plugins, strict=True))
            return [path(clash.scenario.program), *loads]
        bases = [site, *(item.import_root for item in environment.inputs if item.import_root)]
        roots = [str(base) for base in bases]
        steps: list[tuple[str, int | None]] = []
        for action in actions:
            if action.key.endswith(".pth"):
                continue
            if isinstance(action.step, Import):
                below = action.key.removesuffix(action.step.module.replace(".", "/"))
                roots += [str(base / below) for base in bases if below]
                steps.append((action.step.module, None))
            elif action.file:
                steps.append((path(action.file), int(action.mode)))
        loaded = [file for file in clash.files if file in clash.scenario.process.objects]
        expected = [path(file) for file in loaded if file.is_given]
        return [self._python, "-B", "-c", _DRIVER, json.dumps([roots, steps, expected])]

    def _install(self, environment: Environment) -> Path:
        if environment not in self._sites:
            python = "python{}.{}".format(*environment.pythons[0])
            site = self._scratch / str(len(self._sites)) / "lib" / python / "site-packages"
            site.mkdir(parents=True)
            for wheel in (item.wheel for item in reversed(environment.inputs) if item.wheel):
                _unpack(wheel, site)
            self._sites[environment] = site
        return self._sites[environment]

    def _run(self, command: list[str]) -> tuple[int, str]:
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                command,
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                status = child.wait(self._seconds)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            output.seek(max(output.tell() - (1 << 16), 0))
            return status, output.read().decode(errors="replace")


def _unpack(wheel: Path, site: Path) -> None:
    with reading(str(wheel)):
        if wheel.is_dir():  # uv has unpacked it, into a cache that the loads must not change
            for file in filter(Path.is_file, wheel.rglob("*")):
                _install(file.relative_to(wheel).as_posix(), file.open("rb"), site)
            return
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                if not member.is_dir():
                    _install(member.filename, archive.open(member), site)


def _install(member: str, source: IO[bytes], site: Path) -> None:
    target = Path(os.path.normpath(site / installed_name(member)[1]))
    target.parent.mkdir(parents=True, exist_ok=True)
    with source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    target.chmod(0o755)
