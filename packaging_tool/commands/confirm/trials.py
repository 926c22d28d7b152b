"""Install wheels in a scratch folder, and take a scenario's steps there for real."""

import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging_tool.base.errors import ConfigError
from packaging_tool.base.steps import Import, Run
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary, reading
from packaging_tool.inputs.wheel import installed_name
from packaging_tool.model.scenarios.plugins import interfaces_of
from packaging_tool.model.scenarios.scenario import Action

PYTHON_ERROR, NOT_LOADED = 97, 98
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
    while error:
        print("%s: %s" % (type(error).__name__, error), flush=True)
        error = error.__cause__ or error.__context__
    os._exit({PYTHON_ERROR})
with open("/proc/self/maps") as file:
    mapped = file.read()
for path in expected:
    if os.path.realpath(path) not in mapped:
        print("%s was not loaded" % os.path.basename(path), flush=True)
        os._exit({NOT_LOADED})
"""


class Outcome(NamedTuple):
    """How a real process ended."""

    status: int  # negative for a signal
    lines: list[str]  # the last that it printed


class Trials:
    """Runs each different command once."""

    def __init__(self, scratch: Path, python: str, seconds: float) -> None:
        found = shutil.which(python)
        if not found:
            raise ConfigError(f"--python: {python} is not a program")
        self._python = os.path.abspath(found)
        self._scratch, self._seconds = scratch, seconds
        self._sites: dict[Environment, Path] = {}
        self._outcomes = functools.cache(self._run)

    def outcome(
        self, environment: Environment, actions: Sequence[Action], expected: Iterable[Binary] = ()
    ) -> Outcome:
        """What the steps do. Raises `OSError` if they cannot be taken, or do not end in time."""
        outcome = self._outcomes(tuple(self._command(environment, actions, expected)))
        if not outcome:
            raise OSError(f"no end after {self._seconds:g} s")
        return outcome

    def _command(
        self, environment: Environment, actions: Sequence[Action], expected: Iterable[Binary]
    ) -> list[str]:
        site = self._install(environment)

        def path(file: Binary) -> str:
            return str(file.path or os.path.normpath(site / file.location))

        if isinstance(actions[0].step, Run) and actions[0].file:
            plugins = [action.file for action in actions[1:] if action.file]
            options = [
                interface.option for file in plugins for interface in interfaces_of(file)[:1]
            ]
            if len(options) < len(plugins):
                raise OSError("how the program is told to load its libraries is not known")
            loads = (option + path(file) for option, file in zip(options, plugins, strict=True))
            return [path(actions[0].file), *loads]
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
        mapped = [path(file) for file in expected if file.is_given]
        return [self._python, "-B", "-c", _DRIVER, json.dumps([roots, steps, mapped])]

    def _install(self, environment: Environment) -> Path:
        if environment not in self._sites:
            python = "python{}.{}".format(*environment.pythons[0])
            site = self._scratch / str(len(self._sites)) / "lib" / python / "site-packages"
            site.mkdir(parents=True)
            for wheel in (item.wheel for item in reversed(environment.inputs) if item.wheel):
                _unpack(wheel, site)
            self._sites[environment] = site
        return self._sites[environment]

    def _run(self, command: tuple[str, ...]) -> Outcome | None:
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
            except subprocess.TimeoutExpired:
                return None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            output.seek(max(output.tell() - (1 << 16), 0))
            lines = output.read().decode(errors="replace").splitlines()
        return Outcome(status, [line.strip()[:500] for line in lines if line.strip()])


def _unpack(wheel: Path, site: Path) -> None:
    with reading(str(wheel)), zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if member.is_dir():
                continue
            target = Path(os.path.normpath(site / installed_name(member.filename)[1]))
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            target.chmod(0o755)
