"""Record the calls that reach the dynamic loader."""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..inputs.model import LIBRARY_NAME
from .events import Certainty, Event, Flags, ImportModule, OpenLibrary, SaveFlags, SetFlags
from .modules import WILDCARD, ModuleIndex, child_of, parent_of, top_of
from .stdlib import ABSENT
from .values import (
    UNKNOWN,
    Either,
    External,
    Instance,
    Module,
    Value,
    flag_choice,
    lift,
    options_of,
    text_of,
)

_CATCHES = {
    "ImportError": {"ImportError", "ModuleNotFoundError"},
    "OSError": {"OSError", "IOError", "EnvironmentError"},
}


class Raised(Exception):  # noqa: N818 - the audited code's exception, not an error of ours
    def __init__(self, kind: str) -> None:
        self.kind = kind


def catches(names: set[str], kind: str) -> bool:
    wanted = _CATCHES.get(kind, {kind}) | {"Exception", "BaseException"}
    return not names.isdisjoint(wanted)


@dataclass(eq=False)
class Recorder:
    """The events of one module's import, and where its evaluation stands."""

    index: ModuleIndex
    tree: Callable[[str], ast.Module | None]
    events: list[Event] = field(default_factory=list)
    certainty: Certainty = Certainty.SURE
    callers: list[str] = field(default_factory=list)  # keys of the modules on the call stack
    handlers: list[set[str]] = field(default_factory=list)  # what enclosing `try`s catch
    possible_failures: list[str] = field(default_factory=list)
    line: int = 0
    steps: int = 0  # expressions evaluated
    statement_start: int = 0  # `steps` when the current top-level statement began

    @property
    def site(self) -> str:
        return f"{self.index.sources[self.callers[-1]]}:{self.line}"

    @contextmanager
    def at_most(self, certainty: Certainty) -> Iterator[None]:
        before, self.certainty = self.certainty, max(self.certainty, certainty)
        try:
            yield
        finally:
            self.certainty = before

    def is_caught(self, kind: str) -> bool:
        return any(catches(names, kind) for names in self.handlers)

    def fail(self, kind: str) -> None:
        """Raise if the code expects it. If not, our picture is likelier wrong than the wheel."""
        if self.is_caught(kind):
            raise Raised(kind)

    def resolve(self, name: str, level: int = 0, package: str | None = None) -> str | None:
        """The key that an import names, or None for a module outside the inputs."""
        importer = self.callers[-1]
        if not level:
            return self.index.find(name, importer)
        if package is None:
            package = importer if self.index.is_package(importer) else parent_of(importer)
        for _ in range(level - 1):
            package = parent_of(package)
        return child_of(package, name.replace(".", "/")) if name else package

    def import_key(self, key: str) -> Value:
        known = [ancestor for ancestor in self.index.lineage(key) if ancestor in self.index]
        if known:
            self.events.append(ImportModule(known[-1], self.site, self.certainty))
        if key in self.index:
            return Module(key)
        # An extension module can create submodules, and a namespace can go on elsewhere.
        if known and known[-1] not in self.index.extensions:
            if any(map(self.index.is_package, known)):
                self.fail("ImportError")
            self.possible_failures.append("ImportError")
        return UNKNOWN

    def import_external(self, name: str) -> External:
        top = name.partition(".")[0]
        if top in ABSENT:
            self.fail("ImportError")
        elif top not in sys.stdlib_module_names:
            self.possible_failures.append("ImportError")
        return External(name)

    def import_module(self, name: Value, package: Value = None) -> Value:
        if not isinstance(name, str) or WILDCARD in name:
            self.possible_failures.append("ImportError")
            return UNKNOWN
        level = len(name) - len(name.lstrip("."))
        anchor = self.resolve(package) if isinstance(package, str) else None
        key = self.resolve(name[level:], level, anchor)
        return self.import_external(name) if key is None else self.import_key(key)

    def import_file(self, path: Value) -> Value:
        """Import the extension module at `path`, if it is one of the inputs'."""
        found = self.index.natives_at(text_of(path))
        keys = [key for key, location in self.index.extensions.items() if location in found]
        return self.import_key(keys[0]) if len(keys) == 1 else UNKNOWN

    def save_flags(self) -> Flags:
        self.events.append(saved := SaveFlags())
        return Flags(saved)

    def set_flags(self, flags: Value) -> None:
        self.events.append(SetFlags(flag_choice(flags), self.site, self.certainty))

    def open_library(self, name: Value, mode: Value = 0) -> Value:
        if name is None:
            return Instance()
        paths = [text_of(option) for option in options_of(name)]
        found = [self.index.natives_at(path) for path in paths]
        settled = isinstance(name, Either) and name.settled and bool(found[0])
        locations = found[0] if settled else sorted({at for some in found for at in some})
        if not locations and any(map(_is_untold, paths)):
            locations = self._spelled_out()
        if len(locations) > 1:  # the nearest to the calling code is meant
            top = top_of(self.callers[0])
            locations = [at for at in locations if at.startswith(f"{top}/")] or locations
        files = {self.index.environment.files[at]: at for at in locations}
        certainty = max(self.certainty, Certainty.MAYBE if len(files) > 1 else Certainty.SURE)
        flags = flag_choice(mode)
        for location in files.values():
            self.events.append(OpenLibrary(location, False, flags, self.site, certainty))
        if not locations:
            for path in paths:
                if "/" not in path and WILDCARD not in path:
                    self.events.append(OpenLibrary(path, True, flags, self.site, certainty))
            self.fail("OSError")
        return Instance()

    def open_numpy_library(self, name: Value, folder: Value) -> Value:
        def path(name: Value, folder: Value) -> str:
            file = text_of(name) + ("" if ".so" in text_of(name) else f"{WILDCARD}.so")
            return f"{text_of(folder).removesuffix('/__init__.py')}/{file}"

        return self.open_library(lift(path, name, folder))

    def _spelled_out(self) -> list[str]:
        """Libraries whose file names stand in the calling code, for a path past following."""
        for key in reversed(self.callers):
            tree = self.tree(key)
            names = {
                node.value.rpartition("/")[2]
                for node in (ast.walk(tree) if tree else ())
                if isinstance(node, ast.Constant) and isinstance(node.value, str)
            }
            found = [
                location
                for name in sorted(filter(LIBRARY_NAME.search, names))
                for location in self.index.by_file_name.get(name, ())
            ]
            if found:
                return found
        return []


def _is_untold(path: str) -> bool:
    return path.rpartition("/")[2] == WILDCARD
