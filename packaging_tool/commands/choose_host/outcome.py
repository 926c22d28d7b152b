"""The choice of a host, and its text and JSON."""

from dataclasses import dataclass, field

from packaging_tool.report.escaping import as_json, line
from packaging_tool.report.json import SCHEMA


@dataclass
class Candidate:
    """A shared object, judged as the host of a registration."""

    file: str
    reasons: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)  # one for each thing that rules it out
    cost: tuple[int, ...] = ()

    @property
    def eligible(self) -> bool:
        return not self.remedies

    def rule_out(self, reason: str, remedy: str) -> None:
        self.reasons.insert(len(self.remedies), reason)
        self.remedies.append(remedy)


@dataclass(frozen=True)
class Choice:
    """All candidates for one registration."""

    candidates: list[Candidate]  # best first
    import_fails: bool = False  # even without the registration
    line: str = ""  # of the build's own language, that links the registration into the host

    @property
    def host(self) -> str | None:
        return next((candidate.file for candidate in self.candidates if candidate.eligible), None)


def choice_text(choice: Choice) -> str:
    lines = [f"host: {choice.host}" if choice.host else "no safe host", ""]
    for candidate in choice.candidates:
        verdict = "safe" if candidate.eligible else "ruled out"
        if candidate.file == choice.host:
            verdict = "chosen"
        lines += [f"{candidate.file}: {verdict}", *(f"  {reason}" for reason in candidate.reasons)]
    if advice := _advice(choice):
        lines += ["", "Any of these would make one:", *(f"  {text}" for text in advice)]
    if choice.line:
        lines += ["", "To host it there:", *(f"  {row}" for row in choice.line.split("\n"))]
    return "".join(f"{line(text)}\n" for text in lines)


def choice_json(choice: Choice) -> str:
    candidates = [
        {"file": candidate.file, "eligible": candidate.eligible, "reasons": candidate.reasons}
        for candidate in choice.candidates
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
    return [
        f"for {candidate.file}: {', and '.join(dict.fromkeys(candidate.remedies))}"
        for candidate in nearest
    ]
