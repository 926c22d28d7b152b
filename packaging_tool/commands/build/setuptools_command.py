"""The build as a sub-command of setuptools' `build`, for wheels, sdists and editable installs."""

import functools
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

from packaging_tool.base.errors import ConfigError, PackagingToolError

from .config import load_project
from .mlir_source import LICENCE, NATIVE, VERSION_FILE
from .targets import Project

_NAME = "build_native"
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".def", ".ipp", ".tcc", ".td")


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


def _refuse_outside(project: Project, sources: set[Path]) -> None:
    """An absolute `include-dirs` or `mlir-source` is the machine's, like the compiler."""
    tables = [project.table, *(target.table for target in project.targets.values())]
    folders = [name for table in tables for name in table.strings("include-dirs")]
    folders += [part.table.get("mlir-source", "") for part in project.upstream]
    for path in (
        *sorted(sources),
        *(project.root / name for name in folders if not os.path.isabs(name)),
    ):
        if (relative := os.path.relpath(path, project.root)).partition("/")[0] == "..":
            raise ConfigError(
                f"{relative} is outside the project, so an sdist cannot hold it; move it in, or "
                "link to it from inside"
            )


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

    @property
    def _installed(self) -> list[str]:
        linked = [target.path for target in self._project.linked if target.install]
        return [*linked, *self._project.python_files]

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
        folder = project.python_dir if self.editable_mode else Path(str(self.build_lib))
        for path in self._installed:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).unlink(missing_ok=True)  # a running process may have it mapped
            shutil.copy(outcome.site / path, folder / path)

    def get_outputs(self) -> list[str]:
        return [f"{self.build_lib}/{path}" for path in self._installed]

    def get_output_mapping(self) -> dict[str, str]:
        """For an editable install: where each output really is."""
        folder = os.path.relpath(self._project.python_dir)
        pairs = zip(self.get_outputs(), self._installed, strict=True)
        return {output: f"{folder}/{path}" for output, path in pairs if self.editable_mode}

    def get_source_files(self) -> list[str]:
        """What an sdist needs: sources, the headers around them, and what the settings name."""
        project = self._project
        targets = project.targets.values()
        upstream = [part.folder for part in project.upstream]
        sources = (
            source for target in targets for source in target.sources if source.is_absolute()
        )
        files = {source for source in sources if not any(map(source.is_relative_to, upstream))}
        if "sdist" in self.distribution.commands:
            with _reported():
                _refuse_outside(project, files)
        folders = {source.parent for source in files} | set(project.flags.include_dirs)
        folders.update(folder for target in targets for folder in target.flags.include_dirs)
        for folder in filter(lambda path: path.resolve().is_relative_to(project.root), folders):
            found = folder.glob("*") if folder == project.root else folder.rglob("*")
            files.update(path for path in found if path.suffix in _HEADERS)
        named = (*project.train, str(project.settings.baseline or ""))
        files.update(project.root / name for name in named if os.path.isfile(project.root / name))
        for folder in upstream:
            trees = (path for name in (NATIVE, "python") for path in (folder / name).rglob("*"))
            files.update(filter(Path.is_file, [*trees, folder / LICENCE, folder / VERSION_FILE]))
        relative = (os.path.relpath(path, project.root) for path in files)
        return sorted(path for path in relative if not path.startswith(".."))
