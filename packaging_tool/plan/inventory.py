"""Take stock of the source by its text: which modules can load a file or change the mode.

Text only ever rules a module out. What a module does is decided from its syntax tree.
"""

import enum
import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .modules import ModuleIndex, parent_of, top_of

# Whatever reaches the loader is spelt with one of these, or is built and then passed to `exec`.
LOADER_WORDS = frozenset(
    {
        *("setdlopenflags", "dlopen", "_dlopen", "CDLL", "PyDLL", "cdll", "pydll"),
        *("LoadLibrary", "LibraryLoader", "load_extension", "load_library"),
    }
)
_ALWAYS = (b"dlopen", b"CDLL", b"load_extension")
_WITH_CTYPES = (b"PyDLL", b"cdll", b"pydll", b"LibraryLoader")
_COMPUTED_NAME = re.compile(
    rb"getattr\(\s*_?ctypes\s*,\s*(?!['\"]c_)|ctypes\.__dict__|vars\(ctypes"
)
_CHOOSES_A_MODE = re.compile(rb"setdlopenflags|RTLD_[GD]|load_extension|DLL|dlopen")
_RUNS_TEXT = re.compile(rb"exec(?<![\w.]exec)(?:file)?[ (]")
_ASSIGNED = re.compile(rb"\.(?<!\bself\.)(\w+) *[|+&^]?=(?!=)|setattr\([^,]+, *['\"](\w+)")
_SETS_A_VARIABLE = re.compile(rb"environ(?:\[.*\] *=(?!=)|\.(?:setdefault|update)\(.*)|putenv\(.*")


class Helper(NamedTuple):
    """A name in a module through which other code reaches the loader."""

    key: str
    name: str
    is_global: bool  # it may choose a mode


class Budget(enum.IntEnum):
    """Bytes of a package's source that are parsed. What lies beyond counts as possible."""

    GLOBAL_CALLERS = 128 << 10  # of helpers that choose a mode
    LOCAL_CALLERS = 24 << 10  # of helpers that load a file for itself
    VALUES = 64 << 10  # modules that such calls take their arguments from


@functools.lru_cache(maxsize=256)
def _any_word(words: frozenset[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")


def computes_a_name(text: str) -> bool:
    """Whether it takes something from ctypes by a name that it does not spell out."""
    return "ctypes" in text and bool(_COMPUTED_NAME.search(text.encode(errors="replace")))


def mentions(text: str, words: frozenset[str]) -> bool:
    if words >= LOADER_WORDS and computes_a_name(text):
        return True
    return any(word in text for word in words) and bool(_any_word(words).search(text))


def may_choose_a_mode(source: bytes) -> bool:
    return bool(_CHOOSES_A_MODE.search(source))


class Inventory:
    """The modules that mention a call of the loader, and searches of the others' text."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._packages: dict[str, list[str]] = {}
        self._folders: dict[str, list[str]] = {}
        self._spent = Counter[tuple[str, Budget]]()
        self._counted: set[str] = set()
        self.modules: list[str] = []
        self._around = functools.cache(self._read_around)
        for key in sorted(index.sources):
            if index.source(key).is_too_large:
                self.modules.append(key)
                continue
            self._packages.setdefault(top_of(key), []).append(key)
            self._folders.setdefault(index.package_of(key), []).append(key)
            if index.source(key).learn(calls_the_loader) or self._runs_text(key):
                self.modules.append(key)

    def _runs_text(self, key: str) -> bool:
        """Only code that runs before a package's native files load can change how they do."""
        if key not in self._index.native_folders:
            return False
        return bool(_RUNS_TEXT.search(self._index.text(key)))

    def callers(self, helpers: Iterable[Helper], anywhere: bool) -> dict[str, set[str]]:
        """The modules that may use these helpers, with the names that they use.

        `anywhere` also looks where a helper that chooses a mode may arrive as an object's method.
        """
        # By package, and then by a word that a caller must hold.
        searches = defaultdict[str, defaultdict[str, set[str]]](lambda: defaultdict(set))
        for key, name, is_global in helpers:
            home, module = top_of(key), key.rpartition("/")[2]
            if anywhere and is_global:
                for package in self._packages:
                    if package == home:
                        searches[package][""].add(name)
                    else:
                        searches[package][f"import {home}"].add(name)
                        searches[package][f"from {home}"].add(name)
            else:
                searches[home][module].add(name)
        found: dict[str, set[str]] = {}
        for package, by_word in searches.items():
            for key in self._packages.get(package, ()):
                text, folders = self._index.text(key), key.split("/")[:-1]
                for word, names in by_word.items():
                    may_use = word in folders or os.fsencode(word) in text
                    if may_use and (words := _words_in(text, names)):
                        found.setdefault(key, set()).update(words)
        return found

    def by_urgency(self) -> list[str]:
        """The modules that call the loader. Those that name a mode get the budgets first."""
        return sorted(self.modules, key=lambda key: not self._names_a_mode(key))

    def _names_a_mode(self, key: str) -> bool:
        return self._index.source(key).is_too_large or b"RTLD_" in self._index.text(key)

    def can_afford(self, key: str, budget: Budget) -> bool:
        """Whether one more module may be parsed."""
        size, account = self._index.source(key).size, (top_of(key), budget)
        if key not in self._counted and self._spent[account] + size <= budget:
            self._spent[account] += size
            self._counted.add(key)
        return key in self._counted or self._names_a_mode(key)

    def is_assigned_from_outside(self, key: str, attribute: str, but: str) -> bool:
        """Whether a module near `key` assigns to this attribute of some other object."""
        writers = (self._around(one)[0].get(attribute, ()) for one in self._near(key))
        return any(writer != but for some in writers for writer in some)

    def may_set_variable(self, key: str, variable: str) -> bool:
        """Whether a module near `key` may set this environment variable."""
        settings = (self._around(one)[1] for one in self._near(key))
        return any(text is None or variable in text for text in settings)

    def _near(self, key: str) -> set[str]:
        return {self._index.package_of(key), parent_of(key), top_of(key)}

    def _read_around(self, folder: str) -> tuple[dict[str, set[str]], str | None]:
        """Who assigns to each attribute, and the lines that set variables, if all name theirs."""
        keys = self._folders.get(folder, ())
        attributes: dict[str, set[str]] = {}
        settings: list[str] = []
        for key in keys:
            text = self._index.text(key)
            for name in map(b"".join, _ASSIGNED.findall(text)):
                attributes.setdefault(os.fsdecode(name), set()).add(key)
            settings += map(os.fsdecode, _SETS_A_VARIABLE.findall(text))
        are_named = all(re.search("['\"]", line) for line in settings)
        return attributes, "\n".join(settings) if are_named else None


def calls_the_loader(text: bytes) -> bool:
    if any(word in text for word in _ALWAYS):
        return True
    if b"ctypes" not in text:
        return False
    is_numpys = b"ctypeslib" in text and b"load_library" in text
    return (
        is_numpys or any(word in text for word in _WITH_CTYPES) or bool(_COMPUTED_NAME.search(text))
    )


def _words_in(text: bytes, words: Iterable[str]) -> set[str]:
    present = (word for word in map(str.encode, words) if word in text)
    return {word.decode() for word in present if re.search(rb"%b\b(?<!\w%b)" % (word, word), text)}
