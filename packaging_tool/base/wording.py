"""Numbers, lists and symbols, as messages show them."""

from collections.abc import Sequence

from . import limits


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
