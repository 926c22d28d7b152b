"""The imports that a module's text spells out, found without parsing it.

Text only ever rules an import out. Whether one runs is decided from the syntax tree.
"""

import functools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .modules import ModuleIndex, child_of, parent_of, top_of

# Each pattern starts with a literal, which `re` finds many times faster than anything else.
_STATEMENT = re.compile(
    rb"\n[ \t]*+(?:(?:try|else) *: *)?+(?:from ++([\w.]++) *+import|import )"
    rb" *+(\((?:#.*+|[^)])*+|(?:\\\r?\n|[^\n#;])*+)"
)
_NOT_A_NAME = re.compile(rb"#.*|\bas\s+\w+")
_NAME = re.compile(rb"[\w.]+|\*")
_QUOTED_MODULE = [
    re.compile(rb"%b(\.*+\w++(?:\.\w++)++|\.++\w++)%b" % (quote, quote)) for quote in (b"'", b'"')
]

# A module with one of these may have any attribute.
_COMPUTES_NAMES = re.compile(
    rb"__getattr__|globals\(\)|locals\(\)|vars\(|setattr\((?!self\b|cls\b)|__dict__|exec\("
    rb"|sys\.modules\[|(?i:lazy(?:[._(]|load|import|mod))"
)
_NEVER_IMPORTED = {"test", "tests", "examples", "conftest", "setup", "__main__"}


class Mention(NamedTuple):
    """A module that is imported, and the names that are taken from it."""

    key: str
    names: tuple[str, ...] = ()


def is_library_code(key: str) -> bool:
    """False for tests, examples and scripts, which need not work once they are installed."""
    return _NEVER_IMPORTED.isdisjoint(key.split("/"))


class Mentions:
    """The imports of an installation's modules."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self.of = functools.cache(self._of)
        self._text = functools.cache(index.text)
        self._lacks = functools.cache(self._lacks_the_name)
        self._resolved = functools.cache(self._resolve)

    @functools.cached_property
    def _stubs(self) -> set[str]:
        inputs = self._index.environment.inputs
        return {at for item in inputs for at in item.others if at.endswith(".pyi")}

    def _of(self, key: str) -> list[Mention]:
        text, package = self._index.text(key), self._index.package_of(key)
        found = []
        for module, names in set(_STATEMENT.findall(b"\n" + text)):
            found += self._resolved(package if module.startswith(b".") else "", module, names)
        return found

    def importers_of(self, keys: Collection[str]) -> Iterator[tuple[str, str]]:
        """Those of the modules that their package's source may import, each with its importer."""
        packages = {top_of(key) if "/" in key else "" for key in keys}
        for importer in self._index.sources if keys else ():
            if packages.isdisjoint(("", top_of(importer))):
                continue
            for module, names in self.of(importer):
                named = (module, *(child_of(module, name) for name in names))
                yield from ((key, importer) for key in named if key in keys)

    def quoted_in(self, key: str) -> Iterator[Mention]:
        """The strings that look like a module's name."""
        text, package = self._index.text(key), self._index.package_of(key)
        for name in {name for pattern in _QUOTED_MODULE for name in pattern.findall(text)}:
            yield Mention(self._key(package, name.decode()))

    def submodules(self, importer: str, mention: Mention) -> Iterator[str]:
        """The keys of the names that `from package import name` can find only as modules."""
        package = mention.key
        if package not in self._index.folders:
            return
        for name in filter(str.isidentifier, mention.names):
            child = child_of(package, name)
            if child in self._index or package == importer or self._lacks(package, name):
                yield child

    def _lacks_the_name(self, key: str, name: str, through: frozenset[str] = frozenset()) -> bool:
        """Whether nothing in a module's text could bind the name. Stars lead `through` others."""
        index = self._index
        if key in index.extensions or key not in index:
            return False
        if key in through or key not in index.sources:
            return True
        text = self._text(key)
        if through and name.startswith("_"):  # a star brings it only if `__all__` lists it
            return not re.search(rb"""['"]%b['"]""" % name.encode(), text)
        if name.encode() in text and re.search(rb"%b\b(?<!\w%b)" % (2 * (name.encode(),)), text):
            return False
        if index.sources[key].endswith(".pyc"):
            return False
        is_a_private_module = name.startswith("_") and f"{child_of(key, name)}.pyi" in self._stubs
        if _COMPUTES_NAMES.search(text) and not is_a_private_module:
            return False
        stars = (mention.key for mention in self.of(key) if "*" in mention.names)
        return all(self._lacks_the_name(star, name, through | {key}) for star in stars)

    def _resolve(self, package: str, module: bytes, names: bytes) -> list[Mention]:
        words = tuple(map(bytes.decode, _NAME.findall(_NOT_A_NAME.sub(b"", names))))
        if module:
            return [Mention(self._key(package, module.decode()), words)]
        return [Mention(self._key(package, word)) for word in words]

    def _key(self, package: str, name: str) -> str:
        rest = name.lstrip(".")
        if rest == name:
            return self._index.find(name) or name.replace(".", "/")
        for _ in range(len(name) - len(rest) - 1):
            package = parent_of(package)
        return child_of(package, rest.replace(".", "/")) if rest else package
