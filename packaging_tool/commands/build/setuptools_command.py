"""The build as a sub-command of setuptools' `build`, for wheels, sdists and editable installs."""

import functools
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from setuptools import Command, Distribution
from setuptools.command.build import build as setuptools_build
from setuptools.errors import CompileError

from packaging_tool.base.errors import PackagingToolError

from .config import load_project
from .editable import files_to_install
from .sdist import source_files
from .targets import Project

_NAME = "build_native"


def attach(distribution: Any) -> None:
    distribution.has_ext_modules = lambda: True  # makes it a platform wheel
    distribution.ext_modules = distribution.ext_modules or []
    # Anything put in `cmdclass` would be lost to a project's own `cmdclass` table, and a
    # `distutils.commands` entry point would be imported by every other project's build.
    distribution.command_obj[_NAME] = BuildNative(distribution)
    for command in setuptools_build.__mro__:
        steps = vars(command).get("sub_commands")
        if command.__name__ == "build" and steps and _NAME not in dict(steps):
            steps.append((_NAME, lambda step: _NAME in step.distribution.command_obj))


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except PackagingToolError as error:
        raise CompileError(str(error)) from None


class BuildNative(Command):
    """setuptools' step that runs the build and copies its files into the wheel."""

    command_name = _NAME
    description = "build the targets in [tool.packaging-tool.build]"
    user_options: ClassVar[list[Any]] = []
    distribution: Distribution

    def initialize_options(self) -> None:
        self.build_lib: str | None = None
        self.editable_mode = False

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))

    @functools.cached_property
    def _project(self) -> Project:
        options = self.distribution.get_option_dict("bdist_wheel")
        _, limited_api = options.get("py_limited_api", ("", ""))
        with _reported():
            return load_project(Path(self.distribution.src_root or os.curdir), limited_api or "")

    def run(self) -> None:
        from .build import build
        from .outcome import outcome_text

        project = self._project
        with _reported():
            log = functools.partial(self.announce, level=logging.INFO)
            outcome = build(project, log, project.pgo_in_wheels, bolt=project.bolt_in_wheels)
        sys.stderr.write(outcome_text(outcome))
        if outcome.fails(project.fail_on):
            raise CompileError("the audit of the native build failed; see its findings above")
        if self.editable_mode:
            self._install_the_finder()
        else:
            self._copy(outcome.site)

    def _install_the_finder(self) -> None:
        # setuptools points this into the editable wheel's `.data` folder.
        install: Any = self.get_finalized_command("install")
        folder = Path(install.install_data).with_name("platlib")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files_to_install(self._project).items():
            (folder / name).write_text(text, encoding="utf-8")

    def _copy(self, site: Path) -> None:
        """setuptools packs all that is in its folder, so an earlier build's files must go."""
        folder, record = Path(str(self.build_lib)), Path(f"{self.build_lib}.native.json")
        for path in json.loads(record.read_bytes()) if record.exists() else ():
            if not (self._project.python_dir / path).exists():
                (folder / path).unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(self._project.installed))
        for path in self._project.installed:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(site / path, folder / path)

    def get_outputs(self) -> list[str]:
        return [f"{self.build_lib}/{path}" for path in self._project.installed]

    def get_output_mapping(self) -> dict[str, str]:
        """For an editable install: where each output really is."""
        folder = os.path.relpath(self._project.folder / "site")
        pairs = zip(self.get_outputs(), self._project.installed, strict=True)
        return {output: f"{folder}/{path}" for output, path in pairs if self.editable_mode}

    def get_source_files(self) -> list[str]:
        if "sdist" not in self.distribution.commands:
            return []
        return self._sources

    @functools.cached_property
    def _sources(self) -> list[str]:
        with _reported():
            return source_files(self._project, self.warn)
