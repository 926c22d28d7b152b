"""Take stock of the source by its text: which modules can load a file or change the mode.

Text only ever rules a module out. What a module does is decided from its syntax tree.
"""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from .modules import ModuleIndex, parent_of, top_of

MOST_CALLER_BYTES = 1 << 20  # of a package's source, much of which a common name draws in
# Whatever reaches the loader is spelt with one of these, or is built and then passed to `exec`.
LOADER_WORDS = frozenset(
    {
        *("setdlopenflags", "dlopen", "_dlopen", "CDLL", "PyDLL", "cdll", "pydll"),
        *("LoadLibrary", "LibraryLoader", "load_extension", "ctypeslib"),
    }
)
_HINTS = (b"dlopen", b"DLL", b"dll", b"RTLD_", b"load_extension", b"ctypes")
_CALLS_THE_LOADER = re.compile(
    rb"dlopen|(?:C|Py)DLL|\b(?:c|py)dll\b|RTLD_|\bload_extension|ctypeslib.*load_library"
    rb"|(?:getattr|vars)\(\s*_?ctypes\s*(?:\)|,\s*(?!['\"]c_))|ctypes\.__dict__"
)
_CHOOSES_A_MODE = re.compile(rb"setdlopenflags|RTLD_[GD]|load_extension|DLL|dlopen")
_RUNS_TEXT = re.compile(rb"exec(?<![\w.]exec)(?:file)?[ (]")
_ASSIGNED = re.compile(rb"\.(?<!\bself\.)(\w+) *[|+&^]?=(?!=)|setattr\([^,]+, *['\"](\w+)")
_SETS_A_VARIABLE = re.compile(rb"environ(?:\[.*\] *=(?!=)|\.(?:setdefault|update)\(.*)|putenv\(.*")


@functools.lru_cache(maxsize=256)
def _any_word(words: frozenset[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")


def mentions(text: str, words: frozenset[str]) -> bool:
    return any(word in text for word in words) and bool(_any_word(words).search(text))


def may_choose_a_mode(source: bytes) -> bool:
    return bool(_CHOOSES_A_MODE.search(source))


class Inventory:
    """The modules that mention a call of the loader, and searches of the others' text."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._packages: dict[str, list[str]] = {}
        self._folders: dict[str, list[str]] = {}
        self._spent = Counter[str]()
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

    def callers(self, helpers: Mapping[str, set[str]], anywhere: bool) -> dict[str, set[str]]:
        """The modules that may use these names of each package, with the names that they do."""
        found: dict[str, set[str]] = {}
        for package, keys in self._packages.items() if helpers else ():
            wanted = [top for top in helpers if anywhere or top == package]
            for key in keys if wanted else ():
                text = self._index.text(key)
                for top in wanted:
                    may_use = top == package or os.fsencode(top) in text
                    if may_use and (words := _words_in(text, helpers[top])):
                        found.setdefault(key, set()).update(words)
        return found

    def can_afford(self, key: str) -> bool:
        """Whether one more caller may be parsed."""
        size, package = self._index.source(key).size, top_of(key)
        if key not in self._counted and self._spent[package] + size <= MOST_CALLER_BYTES:
            self._spent[package] += size
            self._counted.add(key)
        return key in self._counted

    def is_assigned_from_outside(self, key: str, attribute: str, but: str) -> bool:
        """Whether a module near `key` assigns to this attribute of some other object."""
        writers = (self._around(one)[0].get(attribute, ()) for one in self._near(key))
        return any(writer != but for some in writers for writer in some)

    def may_set_variable(self, key: str, variable: str) -> bool:
        """Whether a module near `key` may set this environment variable."""
        lines = [line for one in self._near(key) for line in self._around(one)[1]]
        return any(variable in line or not re.search("['\"]", line) for line in lines)

    def _near(self, key: str) -> set[str]:
        return {self._index.package_of(key), parent_of(key), top_of(key)}

    def _read_around(self, folder: str) -> tuple[dict[str, set[str]], list[str]]:
        keys = self._folders.get(folder, ())
        attributes: dict[str, set[str]] = {}
        settings: list[str] = []
        for key in keys:
            text = self._index.text(key)
            for name in map(b"".join, _ASSIGNED.findall(text)):
                attributes.setdefault(os.fsdecode(name), set()).add(key)
            settings += map(os.fsdecode, _SETS_A_VARIABLE.findall(text))
        return attributes, settings


def calls_the_loader(text: bytes) -> bool:
    return any(hint in text for hint in _HINTS) and bool(_CALLS_THE_LOADER.search(text))


def _words_in(text: bytes, words: Iterable[str]) -> set[str]:
    present = (word for word in map(str.encode, words) if word in text)
    return {word.decode() for word in present if re.search(rb"%b\b(?<!\w%b)" % (word, word), text)}
