"""The choice of a host, as text or JSON."""

from ..hosts.choice import Choice
from .escaping import as_json, line
from .json import SCHEMA


def as_text(choice: Choice) -> str:
    lines = [f"host: {choice.host}" if choice.host else "no safe host", ""]
    for one in choice.candidates:
        verdict = "chosen" if one.file == choice.host else "safe" if one.eligible else "ruled out"
        lines += [f"{one.file}: {verdict}", *(f"  {reason}" for reason in one.reasons)]
    if choice.advice:
        lines += ["", "Any of these would make one:", *(f"  {text}" for text in choice.advice)]
    return "".join(f"{line(text)}\n" for text in lines)


def as_data(choice: Choice) -> str:
    candidates = [
        {"file": one.file, "eligible": one.eligible, "reasons": one.reasons}
        for one in choice.candidates
    ]
    return as_json(
        {"schema": SCHEMA, "host": choice.host, "candidates": candidates, "advice": choice.advice}
    )
