"""Imports a project from its build. An editable install runs a copy of this when Python starts."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

BUILD_TYPE_FILE = ".build-type"
_SWITCH = "PACKAGING_TOOL_REBUILD"


class Finder:
    """Prefers the build's tree of links, and finds a newer Python file among the sources."""

    def __init__(
        self, project: str, sources: str, tree: str, packages: list[str], rebuilds: bool
    ) -> None:
        self._project, self._sources, self._tree = project, sources, tree
        self._packages = packages
        self._must_build = os.environ.get(_SWITCH, str(int(rebuilds))) == "1"

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path.append(self._tree)  # for namespace packages, and top-level modules that are new

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] not in self._packages:
            return None
        if self._must_build:
            self._build()
            self._must_build = False
        roots = self._tree, self._sources
        spec = PathFinder.find_spec(name, [os.path.join(root, *parts[:-1]) for root in roots])
        if not spec or not spec.loader:
            return None
        if spec.submodule_search_locations:
            spec.submodule_search_locations = [os.path.join(root, *parts) for root in roots]
        return spec

    def _build(self) -> None:
        import importlib
        import subprocess

        command = [sys.executable, "-m", "packaging_tool", "build", self._project]
        if os.path.exists(last := os.path.join(self._tree, BUILD_TYPE_FILE)):
            with open(last, encoding="ascii") as file:
                command += ["--build-type", file.read()]
        result = subprocess.run(
            command,
            env=os.environ | {_SWITCH: "0"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if result.returncode:
            raise ImportError(f"the build of {self._project} failed:\n{result.stdout}")
        importlib.invalidate_caches()
