"""Which source files may import a module, by text search alone."""

import functools
import os
import re
from collections.abc import Mapping

from .modules import top_of

_FROM = re.compile(rb"from[ \t]+(\w+)")
_IMPORT = re.compile(rb"import(?:_module\(\s*)?[^\n]*")
_WORD = re.compile(rb"\w+")


class Importers:
    def __init__(self, texts: Mapping[str, bytes]) -> None:
        self._texts = texts
        self.of = functools.cache(self._of)

    @functools.cached_property
    def _audiences(self) -> dict[bytes, list[str]]:
        """For each top-level package, its own files and those that name it in an import."""
        audiences: dict[bytes, list[str]] = {os.fsencode(top_of(key)): [] for key in self._texts}
        for key, text in self._texts.items():
            tops = {os.fsencode(top_of(key))}
            if len(audiences) > 1:
                tops.update(_FROM.findall(text), _WORD.findall(b" ".join(_IMPORT.findall(text))))
            for top in tops & audiences.keys():
                audiences[top].append(key)
        return audiences

    def _of(self, key: str) -> list[str]:
        stem = os.fsencode(key.rpartition("/")[2])
        # As `import stem`, `from stem import`, `stem.name`, or in a parenthesised list of imports.
        imports_it = re.compile(
            rb"%b(?<!\w%b)(?:[.,)]|[ \t]*(?:import|as|#|\r?$))" % ((re.escape(stem),) * 2), re.M
        ).search
        others = (
            (other, self._texts[other]) for other in self._audiences[os.fsencode(top_of(key))]
        )
        return [
            other
            for other, text in others
            if other != key and (other.startswith(f"{key}/") or (stem in text and imports_it(text)))
        ]
