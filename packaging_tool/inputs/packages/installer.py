"""Run uv, so that it builds nothing, and understand its refusals."""

import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from packaging_tool.base.errors import InputError
from packaging_tool.inputs.model import Progress, real_path
from packaging_tool.inputs.targets import Python, Target

from .index import Index

_NEWEST_GLIBC = "2_40"  # that uv has a name for
_PLATFORMS = {
    "glibc": "{machine}-manylinux_{glibc}",
    "musl": "{machine}-unknown-linux-musl",
}
_MACHINES = ("x86_64", "aarch64")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=[\w/])\?[^\s`)]+")
_LACKS_A_WHEEL = re.compile(
    r"(?:Wheels are (?:required|available) for|only found wheels for|Failed to build) "
    r"`([\w.-]+)[` ]"
    r"|(?:Package|Distribution) `([\w.-]+)[^`]*` can't be installed"
)
# A requirements file can turn building on again, with `-e` or `--no-binary`. Builds then run in an
# environment that ends every Python at once, but for the isolated one that uv asks for its version.
_NEVER_BUILT = "a source package is never built, as that would run its code"
_GUARD = f"import os, sys; sys.flags.isolated or (os.write(2, b'{_NEVER_BUILT}'), os._exit(1))\n"


class UnsupportedTargetError(InputError):
    """uv cannot resolve for this Python or machine."""


class RefusedError(InputError):
    """uv could not install what was asked for."""

    def __init__(self, output: str) -> None:
        text = " ".join(_CREDENTIALS.sub("", output[max(output.find("error:"), 0) :]).split())
        super().__init__(
            text.removeprefix("error: ").partition(" hint: ")[0].replace(" cause:", ":")
        )
        self.has_no_solution = "No solution found" in text
        found = (first or second for first, second in _LACKS_A_WHEEL.findall(text))
        # Offline, uv also lists old releases without wheels when a newer one is merely not cached.
        is_not_cached = "needs to be downloaded" in text or "need to be downloaded" in text
        self.without_wheels = set() if is_not_cached else set(map(canonicalize_name, found))


class Installer:
    """Installs into a scratch folder, as links to uv's cache."""

    def __init__(self, index: Index, scratch: Path, progress: Progress | None) -> None:
        self._index, self._scratch, self._progress = index, scratch, progress
        self._interpreters: dict[str, Path] = {}
        self._environment = dict(os.environ)
        if self._environment.pop("UV_NO_CACHE", ""):  # links need one, if only for this run
            self._environment["UV_CACHE_DIR"] = str(scratch / "cache")
        if index.url:  # anyone can read a command line, and the URL may hold a password
            self._environment["UV_DEFAULT_INDEX"] = index.url

    def install(self, target: Target, arguments: Sequence[str], prefix: Path) -> list[Path]:
        """The `.dist-info` folder of each wheel, where uv has unpacked it."""
        index = self._index
        command = ["pip", "install", f"--prefix={prefix}", "--link-mode=symlink"]
        command += ["--only-binary=:all:", "--no-editable", "--no-build-isolation"]
        command += ["--no-compile-bytecode", f"--python-platform={_platform(target)}"]
        command += [f"--python={self._interpreter(target.python)}"]
        command += ["--python-version={}.{}".format(*target.python.version)]
        command += [f"--find-links={os.fspath(place)}" for place in index.find_links]
        if index.no_index:
            command.append("--no-index")
        if index.offline:
            command.append("--offline")
        self._run([*command, *arguments], f"fetching for {target}")
        installed = prefix.glob("lib*/*/site-packages/*.dist-info/WHEEL")
        return sorted({real_path(file).parent for file in installed})

    def _interpreter(self, python: Python) -> Path:
        """uv takes a version from a flag, but the kind of Python only from a real interpreter."""
        version = "{}.{}".format(*python.version)
        wanted = "cpython"
        if python.implementation != "cp":
            wanted = {"pp": "pypy"}.get(python.implementation, python.implementation) + version
        elif python.tag.endswith("t"):
            wanted = f"{version}t"
        elif sys.implementation.name == "cpython" and not sysconfig.get_config_var(
            "Py_GIL_DISABLED"
        ):
            wanted = sys.executable
        if wanted not in self._interpreters:
            folder = self._scratch / f"python-{len(self._interpreters)}"
            try:
                self._run(["venv", "--no-project", f"--python={wanted}", str(folder)], "preparing")
            except RefusedError as error:
                if wanted == sys.executable:
                    raise
                raise UnsupportedTargetError(
                    f"uv needs Python {wanted} on this machine to fetch for it"
                ) from error
            for site in folder.glob("[lL]ib/**/site-packages"):
                (site / "never-build.pth").write_text(_GUARD)
            self._interpreters[wanted] = folder
        return self._interpreters[wanted]

    def _run(self, arguments: Sequence[str], task: str) -> None:
        command = [find_uv_bin(), "--color=never", "--no-python-downloads", *arguments]
        with subprocess.Popen(
            command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as child:
            try:
                output = self._wait(child, task)
            finally:
                child.kill()
        if child.returncode:
            raise RefusedError(output.decode(errors="replace"))

    def _wait(self, child: "subprocess.Popen[bytes]", task: str) -> bytes:
        while True:
            try:
                return child.communicate(timeout=0.25)[1]
            except subprocess.TimeoutExpired as waiting:
                so_far = waiting.stderr or b""
                if self._progress:
                    self._progress(
                        task, so_far.count(b"Downloaded "), so_far.count(b"Downloading ") + 1
                    )


def _platform(target: Target) -> str:
    machine, c_library = target.platform
    if machine not in _MACHINES:
        raise UnsupportedTargetError(
            f"uv fetches for {' and '.join(_MACHINES)}, and not for {machine}"
        )
    return _PLATFORMS[c_library].format(machine=machine, glibc=target.glibc or _NEWEST_GLIBC)
