"""Phrases that several rules share."""

from collections.abc import Sequence

from ..inputs.model import Binary
from ..loader.scenario import Scenario


def count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else noun + ("es" if noun[-1] == "s" else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def some(names: Sequence[str]) -> str:
    """The first name, and how many more there are."""
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def running(scenario: Scenario) -> str:
    return "`" + "; ".join(map(str, scenario.steps)) + "`"


def hide_advice(file: Binary) -> str:
    if file.elf.is_program:
        return f"link {file.name} with -Wl,--exclude-libs,ALL, or against the shared copy"
    kept = " and ".join(file.entry_points) or "its own API"
    return f"link {file.name} with a version script that exports only {kept}"
