"""Take stock of the source by its text: which modules can load a file or change the mode.

Text only ever rules a module out. What a module does is decided from its syntax tree.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from packaging_tool.known.catalogue import framework_loaders

from .mentions import Mentions
from .modules import ModuleIndex, parent_of, top_of

# Whatever reaches the loader is spelt with one of these, or is built and then passed to `exec`.
LOADER_WORDS = frozenset(
    {
        *("setdlopenflags", "dlopen", "_dlopen", "CDLL", "PyDLL", "cdll", "pydll"),
        *("LoadLibrary", "LibraryLoader", "load_extension", "load_library"),
        *(name.rpartition(".")[2] for name in framework_loaders()),
    }
)
_WORD = re.compile(r"\w+")
_FEW_WORDS = 40  # searching a text for each of so many is quicker than splitting it into words
_ALWAYS = (b"dlopen", b"CDLL", b"load_extension")
_FRAMEWORK_LOADERS = tuple(map(str.encode, framework_loaders()))
_WITH_CTYPES = (b"PyDLL", b"cdll", b"pydll", b"LibraryLoader")
_COMPUTED_NAME = re.compile(
    rb"getattr\(\s*_?ctypes\s*,\s*(?!['\"]c_)|ctypes\.__dict__|vars\(ctypes"
)
_CHOOSES_A_MODE = re.compile(rb"setdlopenflags|RTLD_[GD]|load_extension|DLL|dlopen")
_RUNS_TEXT = re.compile(rb"exec(?<![\w.]exec)(?:file)?[ (]")
# Each starts with a literal, which `re` finds many times faster than one of two.
_ASSIGNED = re.compile(rb"\.(?<!\bself\.)(\w++) *[|+&^]?=(?!=)")
_SET_BY_NAME = re.compile(rb"setattr\([^,]+, *['\"](\w+)")
_PUTS_A_VARIABLE = re.compile(rb"putenv\(.*")
_SETS_A_VARIABLE = re.compile(rb"environ(?:\[.*\] *=(?!=)|\.(?:setdefault|update)\(.*)")


class Helper(NamedTuple):
    """A name in a module through which other code reaches the loader."""

    key: str
    name: str
    is_global: bool  # it may choose a mode


def words_of(code: str) -> frozenset[str]:
    """Its words. Taking a computed name from ctypes counts as a mention of `CDLL`."""
    words = _WORD.findall(code)
    if "ctypes" in code and _COMPUTED_NAME.search(code.encode(errors="replace")):
        words.append("CDLL")
    return frozenset(words)


def may_choose_a_mode(source: bytes) -> bool:
    return bool(_CHOOSES_A_MODE.search(source))


class _Variables(NamedTuple):
    """How the modules of a top-level package set environment variables."""

    lines: str
    unnamed: set[str]  # the packages in which such a line does not name its variable


class Inventory:
    """The modules that mention a call of the loader, and searches of the others' text."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self.mentions = Mentions(index)
        self._packages: dict[str, list[str]] = {}
        self.modules: list[str] = []
        self._writers = functools.cache(self._find_writers)
        self._variables = functools.cache(self._find_variables)
        for key in sorted(index.sources):
            self._packages.setdefault(top_of(key), []).append(key)
            source = index.source(key)
            if source.is_too_large or calls_the_loader(source.read()) or self._runs_text(key):
                self.modules.append(key)

    def _runs_text(self, key: str) -> bool:
        """Only code that runs before a package's native files load can change how they do."""
        return key in self._index.native_folders and bool(_RUNS_TEXT.search(self._index.text(key)))

    def callers(self, helpers: Iterable[Helper], anywhere: bool) -> dict[str, set[str]]:
        """The modules that may use these helpers, with the names that they use.

        A caller names the helper's module, or lies in its package. With `anywhere`, it need not
        if the helper chooses a mode, since that may arrive as an object's method.
        """
        homes = defaultdict[str, defaultdict[str, set[str]]](lambda: defaultdict(set))
        widespread = defaultdict[str, set[str]](set)
        for key, name, is_global in helpers:
            if anywhere and is_global:
                widespread[name].add(top_of(key))
            else:
                homes[top_of(key)][name].add(key.rpartition("/")[2])
        found: dict[str, set[str]] = {}
        for package, keys in self._packages.items():
            modules = homes[package]
            names = modules.keys() | widespread.keys()
            if not names:
                continue
            for key in keys:
                text, folders = self._index.text(key), key.split("/")[:-1]
                for name in _words_among(text, names):
                    is_near = not modules[name].isdisjoint(folders) or _words_among(
                        text, modules[name]
                    )
                    if is_near or any(self._can_see(key, top) for top in widespread.get(name, ())):
                        found.setdefault(key, set()).add(name)
        return found

    def _can_see(self, key: str, package: str) -> bool:
        """Whether the module is in a top-level package, or imports it."""
        if top_of(key) == package:
            return True
        text = self._index.text(key)
        return any(os.fsencode(f"{verb} {package}") in text for verb in ("import", "from"))

    def is_assigned_from_outside(self, key: str, attribute: str, but: str) -> bool:
        """Whether a module that can see `key` assigns to this attribute of some other object."""
        return any(writer != but for writer in self._writers(top_of(key), attribute))

    def _find_writers(self, package: str, attribute: str) -> list[str]:
        writers = self._assigning.get(attribute, ())
        return [writer for writer in writers if self._can_see(writer, package)]

    @functools.cached_property
    def _assigning(self) -> dict[str, set[str]]:
        """The modules that assign to each attribute name."""
        found = defaultdict[str, set[str]](set)
        for key in self._index.sources:
            text = self._index.text(key)
            for name in {*_ASSIGNED.findall(text), *_SET_BY_NAME.findall(text)}:
                found[os.fsdecode(name)].add(key)
        return found

    def may_set_variable(self, key: str, variable: str) -> bool:
        """Whether the module's package may set this environment variable."""
        lines, unnamed = self._variables(top_of(key))
        around = (self._index.package_of(key), parent_of(key), top_of(key))
        return variable in lines or not unnamed.isdisjoint(around)

    def _find_variables(self, package: str) -> _Variables:
        lines, unnamed = [], set()
        for key in self._packages.get(package, ()):
            text = self._index.text(key)
            for line in _SETS_A_VARIABLE.findall(text) + _PUTS_A_VARIABLE.findall(text):
                lines.append(os.fsdecode(line))
                if not re.search(b"['\"]", line):
                    unnamed.add(self._index.package_of(key))
        return _Variables("\n".join(lines), unnamed)


def _words_among(text: bytes, words: Set[str]) -> set[str]:
    if len(words) > _FEW_WORDS:
        return {word for word in _WORD.findall(os.fsdecode(text)) if word in words}
    present = (re.escape(word) for word in map(os.fsencode, words) if word in text)
    matches = (re.search(rb"%b\b(?<!\w%b)" % (word, word), text) for word in present)
    return {os.fsdecode(match[0]) for match in matches if match}


def _is_only_passed_on(word: bytes, text: bytes) -> bool:
    """Whether a framework's loader is imported under its own name, and not used."""
    imports = text.count(b"import %b" % word) - text.count(b"import %b as " % word)
    return word in _FRAMEWORK_LOADERS and imports == text.count(word)


def calls_the_loader(text: bytes) -> bool:
    has_load = b"load_" in text  # one search rules out most of the words
    words = [word for word in (*_ALWAYS, *_FRAMEWORK_LOADERS) if has_load or b"load_" not in word]
    if any(word in text and not _is_only_passed_on(word, text) for word in words):
        return True
    if b"ctypes" not in text:
        return False
    is_numpys = b"ctypeslib" in text and b"load_library" in text
    return (
        is_numpys or any(word in text for word in _WITH_CTYPES) or bool(_COMPUTED_NAME.search(text))
    )
