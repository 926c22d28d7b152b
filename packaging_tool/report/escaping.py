"""Keep text from a wheel inert, on a terminal and in a CI log."""

import json
import re

# GitHub's runner obeys `::` at the start of a line, and `##[` anywhere in it.
_WORKFLOW_COMMAND = re.compile(r"^(\s*):(?=:)")


def printable(text: str) -> str:
    """Control and formatting characters as escapes, so that the text stays on its line."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return text.replace("##[", r"##\x5b")


def line(text: str) -> str:
    return _WORKFLOW_COMMAND.sub(r"\1\\x3a", printable(text))


def as_json(data: object) -> str:
    return json.dumps(data, indent=2).replace("##[", r"##\u005b") + "\n"
