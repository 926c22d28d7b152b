"""Numbers, lists and symbols, as messages show them."""

import re
from collections.abc import Sequence

from . import limits

# A password may hold a slash, and a path that is made of a URL has lost one of its own.
_CREDENTIALS = re.compile(r"(?<=:/)(/?)(?:[^\s/@]*:\S*|[^\s/@]+)@")
_QUERY = re.compile(r"(\w:/[^\s?]*)\?[^\s`')]+")


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _CREDENTIALS.sub(r"\1", text))


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{number:,} {noun[:-1]}ies"
    return f"{number:,} {noun}{'es' if noun.endswith('s') else 's'}"


def some(things: Sequence[object]) -> str:
    """The first thing, and how many more there are."""
    return f"{things[0]} and {len(things) - 1:,} more" if len(things) > 1 else str(things[0])


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def short_symbol(name: str) -> str:
    """Demangled, and if that is long, without its parameters."""
    text, length = demangled(name), limits.SHOWN_SYMBOL_LENGTH
    if len(text) > length and "(" in text[1:]:
        text = text[: text.index("(", 1)] + "(...)"
    return text if len(text) <= 2 * length else f"{text[:length]}..."


def some_symbols(names: Sequence[str]) -> str:
    return some([short_symbol(names[0]), *names[1:]])
