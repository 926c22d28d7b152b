"""Run uv so that it builds nothing and installs nothing, and understand its refusals."""

import functools
import hashlib
import itertools
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from packaging_tool.base.atomic import write_text
from packaging_tool.base.errors import InputError
from packaging_tool.base.wording import without_credentials

from .user_settings import UserSettings

# To forbid builds would make uv pass over a release that has only source, and take an older one.
# So builds run in an environment that ends every Python at once, before any code of the package,
# but for the isolated one that uv asks for its version.
_NEVER_BUILT = "a source package is never built, as that would run its code"
_GUARD = f"import os, sys; sys.flags.isolated or (os.write(2, b'{_NEVER_BUILT}'), os._exit(1))\n"
_NOT_BUILT = re.compile(r"Failed to (?:download and )?build `([\w.-]+)(?:==([^`]+)| @)")
_LACKS_A_WHEEL = re.compile(r"(?:Wheels are available for|only found wheels for) `([\w.-]+)`")
_REFUSED_ACCESS = re.compile(r"\b40[13]\b|authenticat|permission|credential")


class RefusedError(InputError):
    """uv could not resolve what was asked for."""

    def __init__(self, output: str) -> None:
        text = " ".join(without_credentials(output[max(output.find("error:"), 0) :]).split())
        message, *hints = text.removeprefix("error: ").replace(" cause:", ":").split(" hint: ")
        # uv calls a package "not found" if the index refuses the password.
        refusals = list(filter(_REFUSED_ACCESS.search, hints))
        super().__init__(" ".join(refusals) or message)
        is_not_cached = re.search("needs? to be downloaded|not found in the cache", text)
        self.has_no_solution = "No solution found" in text and not refusals and not is_not_cached
        self.needs_a_build = _NEVER_BUILT in text
        unbuilt = _NOT_BUILT.search(text)
        self.unbuilt = (canonicalize_name(unbuilt[1]), unbuilt[2] or "") if unbuilt else None
        lacking = _LACKS_A_WHEEL.findall(text) if self.has_no_solution else ()
        self.without_wheels: set[str] = set(map(canonicalize_name, lacking))


class Uv:
    """uv, with only the settings that say where packages come from."""

    def __init__(self, settings: UserSettings, scratch: Path) -> None:
        self.settings, self._scratch = settings, scratch
        self._folders = (scratch / f"uv-{number}" for number in itertools.count())
        self._environment = dict(settings.environment)
        if not settings.keeps_a_cache:
            self._environment["UV_CACHE_DIR"] = str(scratch / "cache")

    @functools.cached_property
    def downloads(self) -> Path:
        """Our folder in its cache, which `uv cache clean` empties too."""
        return Path(self.run(["cache", "dir"]).strip(), "packaging-tool")

    @functools.cached_property
    def _guarded_python(self) -> Path:
        folder = self._scratch / "python"
        self.run(["venv", "--no-project", f"--python={sys.executable}", str(folder)])
        sites = list(folder.glob("[lL]ib/**/site-packages"))
        if not sites:
            raise InputError(f"{folder}: uv made an environment that builds cannot be kept out of")
        for site in sites:
            (site / "never-build.pth").write_text(_GUARD)
        return folder

    def compile(
        self,
        lines: Mapping[str, Sequence[str]],
        arguments: Sequence[str],
        without_metadata: Sequence[tuple[str, str]] = (),
        place: Mapping[str, object] | None = None,
    ) -> dict[str, Any]:
        """A lock. `lines` are `requirements`, `constraints`, `overrides` and `excludes`.

        The releases `without_metadata` are taken to require nothing. `place` is one of
        `UserSettings.equal_places`, to look only there.
        """
        folder = self.new_folder()
        command = ["pip", "compile", "--format=pylock.toml", "--no-build-isolation", *arguments]
        command.append(f"--python={self._guarded_python}")
        for kind in dict.fromkeys([*lines, *self.settings.lists]):
            if own := [*lines.get(kind, ()), *self.settings.lists.get(kind, ())]:
                (file := folder / f"{kind}.txt").write_text("\n".join(own), encoding="utf-8")
                if kind == "requirements":
                    command.append(str(file))
                else:  # the flag would replace the variable
                    named = self._environment.get(f"UV_{kind.upper()[:-1]}", "").split()
                    command += [f"--{kind}={path}" for path in (file, *named)]
        assumed: list[Mapping[str, object]] = [*self.settings.table.get("dependency-metadata", ())]
        assumed += ({"name": name, "version": version} for name, version in without_metadata)
        question = repr((lines, arguments, assumed, place, self._sources))
        more = {"dependency-metadata": assumed, **(place or {})}
        lock = self._remembered(question, lambda: self.run(command, more))
        return {"packages": []} | tomllib.loads(lock)

    @property
    def _sources(self) -> list[object]:
        """The settings and variables that an answer depends on."""
        table = {key: value for key, value in self.settings.table.items() if key != "offline"}
        names = sorted(name for name in self._environment if re.match("UV_(?!OFFLINE)", name))
        return [table, self.settings.lists, *((name, self._environment[name]) for name in names)]

    def _remembered(self, question: str, ask: Callable[[], str]) -> str:
        """Offline, uv cannot lock from an index that lists no hashes, so its last answer serves."""
        stable = re.sub(rf"{re.escape(self._scratch.as_posix())}/uv-\d+", "", question)
        last = self.downloads / f"{hashlib.sha256(stable.encode()).hexdigest()[:32]}.toml"
        try:
            answer = ask()
        except RefusedError as error:
            if (
                "to compute missing hashes" in str(error)
                and self.settings.is_offline
                and last.exists()
            ):
                return last.read_text(encoding="utf-8")
            raise
        last.parent.mkdir(parents=True, exist_ok=True)
        write_text(last, without_credentials(answer))
        return answer

    def export(self, project: Path, arguments: Sequence[str]) -> dict[str, Any]:
        """A `uv.lock` as it stands. Nothing is resolved, or written."""
        command = ["export", "--frozen", "--format=pylock.toml", f"--project={project}"]
        command += [f"--python={self._guarded_python}", "--no-build-isolation", *arguments]
        return {"packages": []} | tomllib.loads(self.run(command))

    def new_folder(self) -> Path:
        folder = next(self._folders)
        folder.mkdir()
        return folder

    def run(
        self, arguments: Sequence[str], more: Mapping[str, object] | None = None, text: str = ""
    ) -> str:
        config = self.new_folder() / "uv.toml"
        config.write_text(tomli_w.dumps({**self.settings.table, **(more or {})}), encoding="utf-8")
        command = [find_uv_bin(), "--color=never", "--no-python-downloads", "--no-progress"]
        result = subprocess.run(
            [*command, f"--config-file={os.fspath(config)}", *arguments],
            env=self._environment,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if result.returncode:
            raise RefusedError(result.stderr)
        return result.stdout
