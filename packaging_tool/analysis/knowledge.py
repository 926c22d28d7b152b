"""What is learnt about files during one audit, each thing at most once."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging_tool.elf.code.calls import can_read_code
from packaging_tool.elf.identity import are_one_link
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, recognised
from packaging_tool.model.python.absent import Absent
from packaging_tool.model.python.importers import Importers

from .copies import LibraryCopy, find_copies
from .interpositions import Interpositions
from .lookups import mentioned_in
from .sentinels import exposed_users
from .type_keys import binding_libraries, type_names

if TYPE_CHECKING:
    from .bound_types import BoundTypes
    from .registrations import StartupCode


class Knowledge:
    """Answers about single files, which hold in every scenario."""

    def __init__(self) -> None:
        self._copies: dict[Binary, dict[str, LibraryCopy]] = {}
        self._startup: dict[Binary, StartupCode] = {}
        self._originals: dict[Binary, Binary] = {}
        self._types: dict[Binary, BoundTypes] = {}
        self.libraries_in = functools.cache(lambda file: recognised(file.symbols.exports))
        self.interpositions = functools.cache(
            lambda binder: Interpositions(binder, self.libraries_in)
        )
        self.exposed_users = functools.cache(lambda file: list(exposed_users(file)))
        self.binding_libraries = functools.cache(lambda file: list(binding_libraries(file)))
        self.type_names = functools.cache(type_names)
        self.mentioned_in = functools.cache(mentioned_in)
        # One text is searched much faster than its names, one by one.
        self.export_list = functools.cache(lambda file: "\n".join([*file.symbols.exports, ""]))
        self.identical = functools.cache(are_one_link)
        self.importers = functools.cache(Importers)
        self.absent = functools.cache(lambda plan: Absent(plan, self.importers(plan)))

    def copies(self, file: Binary) -> dict[str, LibraryCopy]:
        if file in self._originals and file not in self._copies:
            known = self.copies(self._originals[file])
            self._copies[file] = {name: replace(copy, file=file) for name, copy in known.items()}
        if file not in self._copies:
            self._copies[file] = find_copies(file)
        return self._copies[file]

    def same_code(self, changed: Binary, original: Binary) -> None:
        """State that a "what if?" changed only a file's symbol table."""
        self._originals[changed] = original

    def startup(self, file: Binary) -> "StartupCode | None":
        """None on machines whose code we cannot read."""
        from .registrations import StartupCode

        file = self._originals.get(file, file)
        if file not in self._startup and can_read_code(file.elf):
            self._startup[file] = StartupCode(file)
        return self._startup.get(file)

    def versions_differ(self, first: Binary, other: Binary, library: Library | None) -> bool:
        if not library or not library.copy:
            return False
        copies = (self.copies(file).get(library.name) for file in (first, other))
        return len({copy.version for copy in copies if copy and copy.version}) > 1

    def bound_types(self, file: Binary) -> "BoundTypes":
        from .bound_types import BoundTypes

        file = self._originals.get(file, file)
        if file not in self._types:
            self._types[file] = BoundTypes(file)
        return self._types[file]
