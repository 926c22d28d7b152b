"""The choice of a host, as text or JSON."""

from ..outcomes import Choice
from .escaping import as_json, line
from .json import SCHEMA


def as_text(choice: Choice) -> str:
    lines = [f"host: {choice.host}" if choice.host else "no safe host", ""]
    for one in choice.candidates:
        verdict = "chosen" if one.file == choice.host else "safe" if one.eligible else "ruled out"
        lines += [f"{one.file}: {verdict}", *(f"  {reason}" for reason in one.reasons)]
    if advice := _advice(choice):
        lines += ["", "Any of these would make one:", *(f"  {text}" for text in advice)]
    if choice.line:
        lines += ["", "To host it there:", f"  {choice.line}"]
    return "".join(f"{line(text)}\n" for text in lines)


def as_data(choice: Choice) -> str:
    candidates = [
        {"file": one.file, "eligible": one.eligible, "reasons": one.reasons}
        for one in choice.candidates
    ]
    chosen = {"host": choice.host, "line": choice.line}
    return as_json(
        {"schema": SCHEMA, **chosen, "candidates": candidates, "advice": _advice(choice)}
    )


def _advice(choice: Choice) -> list[str]:
    """With no safe host: the smallest changes that would make one."""
    if not choice.candidates:
        return ["add an extension module that the package imports"]
    nearest = [] if choice.host else choice.candidates[:3]
    return [f"for {one.file}: {', and '.join(dict.fromkeys(one.remedies))}" for one in nearest]
