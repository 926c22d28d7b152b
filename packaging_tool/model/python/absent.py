"""The modules that a distribution's own code names, and that no file provides."""

import functools
import itertools
import re
import sys
from collections.abc import Iterator

from packaging_tool.base.file_names import module_file
from packaging_tool.inputs.importable import can_import
from packaging_tool.inputs.model import Binary
from packaging_tool.inputs.tags import installed_for
from packaging_tool.known.system import ONLY_WHEN_COMPILED

from .compiled_imports import imported_among, packed_siblings
from .importers import Importers
from .plan import Plan
from .source.mentions import Mention
from .source.modules import child_of, is_private_outsider, parent_of, top_of

_PRIVATE_WORD = re.compile(rb"\b_\w{3,}")
# With the package that is asked for, if the string starts with it.
_IMPORT_BY_A_STRING = re.compile(rb"""import_module\((?:f?['"](\w+)\.)?""")
# What CMake and Meson make of a module unless they are told otherwise.
_MISNAMED = re.compile(r"(\w+)(?:\.[\w-]+)?\.pyd|lib(\w+)\.(?:cpython-|abi3).*")
_BESIDE_STUBS = (".pyi", "/py.typed", "/README.md")
_DEFAULT_DESTINATIONS = ("lib", "lib64", "bin")


class Absent:
    """Finds the candidates. What fails without one is for `Importers` to find."""

    def __init__(self, plan: Plan, importers: Importers) -> None:
        self._plan, self._importers = plan, importers
        self._index = index = plan.index

        self._missing_part = functools.cache(self._find_missing_part)

        # An installation has only one machine's and one Python's files, so ask its inputs.
        self.natives: dict[str, list[Binary]] = {}
        for item in index.environment.inputs:
            files = {file.location: file for file in (*item.binaries, *item.rejects)} | item.aliases
            for location, file in files.items():
                if module := module_file(location):
                    self.natives.setdefault(module.key, []).append(file)

    def named_by(self, distribution: str) -> list[str]:
        index, found = self._index, set[str]()
        listed = self._listed_by(distribution)
        for key in self._importers.modules.get(distribution, ()):
            if index.is_extension_module(key):
                file = index.environment.files[index.extensions[key]]
                found.update(self._missing_for_compiled(file))
            elif not index.sources[key].endswith(".pyc"):
                for mention in self._plan.mentions.of(key):
                    found.update(self._missing_for(key, mention, listed))
                found.update(self._missing_by_a_string(key))
                if key not in self.natives and self._must_be_compiled(key):
                    found.add(key)
        found.update(key for key in self.natives if self._is_misnamed(key, distribution))
        return sorted(key for key in found if self._is_its_own(key, distribution))

    def is_provided(self, key: str) -> bool:
        return key in self._index or key in self.natives or key in self._other_folders

    @functools.cached_property
    def strays(self) -> dict[str, list[Binary]]:
        """The extension modules that lie in a folder which is in no package, by their names."""
        found: dict[str, list[Binary]] = {}
        for key, files in self.natives.items():
            if "/" in key and not any(map(self._index.is_package, self._index.lineage(key))):
                for file in filter(lambda file: file.entry_points, files):
                    found.setdefault(key.rpartition("/")[2], []).append(file)
        return found

    def misplaced(self, distribution: str) -> Iterator[tuple[Binary, str]]:
        """Extension modules under a name or in a folder that hides them, with their right keys."""
        for file in self._index.environment.binaries:
            if file.distribution != distribution or file.is_unowned:
                continue
            folder, misnamed = parent_of(file.location), _MISNAMED.fullmatch(file.file_name)
            name = (misnamed[1] or misnamed[2]) if misnamed else file.module_name
            if misnamed and f"PyInit_{name}" in file.symbols.exports:
                if child_of(folder, name) not in self.natives:
                    yield file, child_of(folder, name)
            elif folder in _DEFAULT_DESTINATIONS and file in self.strays.get(name, ()):
                namesakes = [key for key in self.natives if key.rpartition("/")[2] == name]
                if len(namesakes) == 1 and not self._may_look_in(folder, distribution):
                    yield file, name

    def _may_look_in(self, folder: str, distribution: str) -> bool:
        """Whether the distribution imports from a top-level folder, or puts it on the path."""
        index, word = self._index, re.escape(folder.encode())
        leads_there = re.compile(rb"(?:import|from) +%b\b|sys\.path\b.*%b" % (word, word))
        keys = [*self._importers.modules.get(distribution, ()), *index.startup_files]
        texts = (index.source(key).read() for key in keys if key in index.sources)
        return any(leads_there.search(text) or text.strip() == folder.encode() for text in texts)

    def _missing_for(self, importer: str, mention: Mention, listed: set[str]) -> Iterator[str]:
        key, top, index = mention.key, top_of(mention.key), self._index
        if top not in index:
            is_a_second_try = child_of(parent_of(importer), top) in self.natives
            may_be_native = is_private_outsider(top) or top in self.strays
            is_its_own = may_be_native or top in listed
            is_gone = is_its_own and not is_a_second_try and not self.is_provided(top)
            if is_gone or self._has_only_stubs(top, mention):
                yield top
        elif missing := self._missing_part(key):
            yield missing
        elif key in self.natives:
            return
        elif key not in index:
            if self._has_only_stubs(key, mention):
                yield key
        else:
            children = self._plan.mentions.submodules(importer, mention)
            yield from itertools.filterfalse(self.is_provided, children)

    def _has_only_stubs(self, key: str, mention: Mention) -> bool:
        """Whether names are taken from a folder of type stubs, which imports but is empty."""
        if self._other_folders.get(key) is not False or not set(mention.names) - {"*"}:
            return False
        return not any(part in self.natives for part in self._index.lineage(key))

    def _listed_by(self, distribution: str) -> set[str]:
        """The top-level modules that it says it provides, apart from Python's own."""
        own = self._index.environment.distributions.get(distribution)
        return set(own.top_level) - sys.stdlib_module_names if own else set()

    def _missing_for_compiled(self, file: Binary) -> Iterator[str]:
        """Most such names are classes and functions, so the code or a stray file must confirm."""
        spelled = self._importers.spelled_modules(file).items()
        missing = {at: part for key, at in spelled if (part := self._missing_part(key))}
        imported = imported_among(file, missing.keys())
        for address, key in missing.items():
            if address in imported or self._has_a_stray(key):
                yield key

    def _missing_by_a_string(self, importer: str) -> set[str]:
        """What the module asks `importlib` for, in its own package."""
        packages = set(_IMPORT_BY_A_STRING.findall(self._index.text(importer)))
        if packages.isdisjoint((b"", top_of(importer).encode())):
            return set()
        quoted = (mention.key for mention in self._plan.mentions.quoted_in(importer))
        missing = {self._missing_part(key) for key in quoted if top_of(key) == top_of(importer)}
        if not any(missing):
            return set()
        # Nearly all such strings name functions, and a module can have thousands.
        asked = self._plan.asked_for_through(importer, "import_module")
        return {key for key in missing if key in asked or self._has_a_stray(key)}

    def _has_a_stray(self, key: str) -> bool:
        return key.rpartition("/")[2] in self.strays

    def _find_missing_part(self, key: str) -> str:
        """The first module on the way to `key` that is not there. Any module may create its own."""
        index = self._index
        if key in index:
            return ""
        for part in index.lineage(key):
            if not self.is_provided(part):
                return part
            if part in self.natives or (part in index.sources and not index.is_package(part)):
                break
        return ""

    @functools.cached_property
    def _other_folders(self) -> dict[str, bool]:
        """Folders, which import as namespaces, and whether each holds more than type stubs."""
        found: dict[str, bool] = {}
        others = (at for item in self._index.environment.inputs for at in item.others)
        for folder, has_data in {(parent_of(at), not at.endswith(_BESIDE_STUBS)) for at in others}:
            while folder:
                found[folder] = found.get(folder, False) or has_data
                folder = parent_of(folder)
        return found

    def _must_be_compiled(self, key: str) -> bool:
        mentions = self._plan.mentions.of(key)
        if not any(mention.key.startswith(ONLY_WHEN_COMPILED) for mention in mentions):
            return False
        fate = self._plan.fate(key, top_of(ONLY_WHEN_COMPILED), "ModuleNotFoundError")
        return bool(fate and fate.error and not fate.uncertainty)

    def _is_misnamed(self, key: str, distribution: str) -> bool:
        """Whether a module has only files that its Python does not import."""
        files = self.natives[key]
        first = files[0]
        if first.distribution != distribution or not first.entry_points:
            return False
        if key not in self._index.sources and first.source.wheel:
            return False  # it is the tag that is wrong
        targets = installed_for(first.source, distribution)
        served = [any(can_import(*target[:2], file) for file in files) for target in targets]
        # With a build for each of several Pythons, it is not known which one is meant.
        if all(served) or (any(served) and len(files) > 1):
            return False
        return key not in self._index.sources or self._must_be_compiled(key)

    def named_only_by_compiled_code(self, distribution: str) -> Iterator[tuple[str, Binary]]:
        """Private modules that are not there, each with the compiled module that imports it.

        A name that the distribution's Python spells too is left for that code to tell about.
        """
        index, modules = self._index, self._importers.modules.get(distribution, [])

        @functools.cache
        def private_words() -> set[str]:
            texts = (index.text(key) for key in modules if key in index.sources)
            return {word.decode() for text in texts for word in _PRIVATE_WORD.findall(text)}

        for key in filter(index.is_extension_module, modules):
            file, package = index.environment.files[index.extensions[key]], parent_of(key)
            for name in sorted(packed_siblings(file)):
                starts = [name[:end] for end in range(2, len(name) + 1)]
                is_there = any(self.is_provided(child_of(package, start)) for start in starts)
                if not is_there and private_words().isdisjoint(starts):
                    stray = next(filter(self.strays.__contains__, starts), name)
                    yield child_of(package, stray), file

    def _is_its_own(self, key: str, distribution: str) -> bool:
        """Whether no other distribution is meant to bring it, as into a shared namespace."""
        index = self._index
        if "/" not in key or key in self.natives:
            return True
        packages = [part for part in index.lineage(key)[:-1] if index.is_package(part)]
        if not packages or packages[-1] not in index.sources:
            return False
        return index.owner(packages[-1]) == distribution
