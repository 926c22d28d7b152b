"""Put facts into words, with the phrases of a rule's page and of `phrases.toml`.

A phrase is a format string. A field's format says how to show its value:

    {n:#file}        counted: "3 files", of a number or a list
    {names:some}     the first, and how many more; `quoted`, `symbols` and `types` do so too
    {names:and}      all of them
    {name:symbol}    demangled and shortened; `first symbol` takes that of a list
    {size:MB}        in megabytes
    {file:path}      where it is on this machine
    {names:script}   as entries of a version script
    {x:FORMAT?a|b}   between `a` and `b`, or nothing at all if there is no value
"""

import functools
import string
import tomllib
from collections.abc import Sequence
from pathlib import Path

from .. import rules
from ..elf.names import demangled
from ..facts import Fact
from ..inputs.model import Binary
from ..libraries.catalogue import Library
from ..scenarios.scenario import Loading, Scenario

_LONGEST_SYMBOL = 90


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{number:,} {noun[:-1]}ies"
    return f"{number:,} {noun}{'es' if noun.endswith('s') else 's'}"


def some(names: Sequence[str], total: int | None = None) -> str:
    """The first name, and how many more there are."""
    more = (total or len(names)) - 1
    return f"{names[0]} and {more:,} more" if more else names[0]


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def running(scenario: Scenario) -> str:
    return "`" + ("; ".join(map(str, scenario.steps)) or "python") + "`"


def short_symbol(name: str) -> str:
    """Demangled, and if that is long, without its parameters."""
    text = demangled(name)
    if len(text) > _LONGEST_SYMBOL and "(" in text[1:]:
        text = text[: text.index("(", 1)] + "(...)"
    return text if len(text) <= 2 * _LONGEST_SYMBOL else f"{text[:_LONGEST_SYMBOL]}..."


def _type_name(symbol: str) -> str:
    return short_symbol(symbol).removeprefix("typeinfo name for ")


@functools.cache
def _phrases(rule: str) -> dict[str, str]:
    shared = (Path(__file__).parent / "phrases.toml").read_text(encoding="utf-8")
    return _phrases("") | tomllib.loads(rules.phrases(rule)) if rule else tomllib.loads(shared)


class Wording(string.Formatter):
    """The words for one rule's facts."""

    def __init__(self, rule: str = "", shown_as: Scenario | None = None) -> None:
        self._phrases, self._shown_as = _phrases(rule), shown_as

    def of(self, fact: Fact) -> str:
        return self.vformat(self._phrases[fact.kind], (), fact.details)

    def format_field(self, value: object, format_spec: str) -> str:
        form, is_optional, around = format_spec.partition("?")
        if is_optional and not value:
            return ""
        before, _, after = around.partition("|")
        return before + self._shown(value, form) + after

    def _shown(self, value: object, form: str) -> str:
        if isinstance(value, int) and form:
            return megabytes(value) if form == "MB" else count(value, form[1:])
        if isinstance(value, list | tuple) and not isinstance(value, Loading):
            return self._listed(value, form)
        if form == "symbol":
            return short_symbol(str(value))
        if form == "path" and isinstance(value, Binary):
            return str(value.path or value.name)
        return self._named(value)

    def _listed(self, values: Sequence[object], form: str) -> str:
        if form.startswith("#"):
            return count(len(values), form[1:])
        if form == "and":
            return " and ".join(map(self._named, values))
        if form == "script":
            return " ".join(f"{value};" for value in values)
        first = self._named(values[0])
        if form == "first symbol":
            return short_symbol(first)
        shown = {"quoted": repr, "symbols": short_symbol, "types": _type_name}.get(form, str)(first)
        return some([shown], len(values))

    def _named(self, value: object) -> str:
        match value:
            case Fact():
                return self.of(value)
            case Binary():
                return value.name
            case Library():
                return value.title
            case Scenario():
                return running(self._shown_as or value)
            case Loading(mode=None, root=None):
                return self._phrases["the-program" if value.site else "loaded-with-python"]
            case Loading(mode=None):
                return self.of(Fact("needed-by", root=value.root))
            case Loading():
                return self.of(
                    Fact("opened", mode=str(value.mode), root=value.root, site=value.site)
                )
        return str(value)
