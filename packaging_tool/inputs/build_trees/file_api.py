"""Which `target_link_libraries` line named each library, from a reply of CMake's File API."""

import json
import os
from pathlib import Path
from typing import Any

from packaging_tool.base.errors import InputError

from .steps import normal, read_text, words_of


class Lines:
    """The reply in one tree, if there is one. A target's file is read when it is asked about."""

    def __init__(self, tree: Path) -> None:
        self._tree, self._folder = tree, tree / ".cmake/api/v1/reply"
        self._targets: dict[str, str] = {}
        self._source = tree
        self._libraries: dict[str, dict[str, list[str]]] = {}
        indexes = sorted(self._folder.glob("index-*.json"))
        try:
            objects = self._read(indexes[-1].name)["objects"] if indexes else []
            for item in objects:
                if item["kind"] == "codemodel":
                    model = self._read(item["jsonFile"])
                    self._source = Path(model["paths"]["source"])
                    for target in model["configurations"][0]["targets"]:
                        self._targets[target["name"]] = target["jsonFile"]
        except (LookupError, TypeError) as error:
            raise InputError(f"{self._folder}: not a reply of CMake's File API") from error

    def _read(self, name: str) -> Any:
        try:
            return json.loads(read_text(self._folder / name))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self._folder / name}: invalid JSON: {error}") from error

    def naming(self, target: str, library: Path) -> list[str]:
        """Each `FILE:LINE` that put a library into a target's link."""
        if target in self._targets and target not in self._libraries:
            try:
                self._libraries[target] = self._read_target(self._read(self._targets[target]))
            except (LookupError, TypeError) as error:
                raise InputError(f"{self._folder}: the reply for {target} is damaged") from error
        return self._libraries.get(target, {}).get(library.name, [])

    def _read_target(self, target: Any) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for fragment in target.get("link", {}).get("commandFragments", ()):
            if "backtrace" in fragment and (line := self._line(target, fragment["backtrace"])):
                for word in words_of(fragment["fragment"], self._tree):
                    name = f"lib{word[2:]}.a" if word.startswith("-l") else os.path.basename(word)
                    found.setdefault(name, []).append(line)
        return found

    def _line(self, target: Any, node_index: int) -> str:
        """The innermost call in the project's own files: `add_mlir_library` stands in MLIR's."""
        graph = target["backtraceGraph"]
        for _ in graph["nodes"]:
            node = graph["nodes"][node_index]
            file = graph["files"][node["file"]]
            if "command" in node and graph["commands"][node["command"]] in _NOT_A_LINK:
                return ""
            if "line" in node and not os.path.isabs(file):
                return f"{self._shown(file)}:{node['line']}"
            if "parent" not in node:
                break
            node_index = node["parent"]
        return ""

    def _shown(self, file: str) -> str:
        """From the current folder if the source is below it, and else from the source's top."""
        relative = os.path.relpath(normal(self._source / file))
        return file if relative.startswith("..") else relative


# An imported target's own dependencies lead back to these, which name no library.
_NOT_A_LINK = ("find_package", "include")
