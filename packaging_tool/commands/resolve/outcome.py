"""What `resolve` found, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging_tool.base.findings import Report, Severity
from packaging_tool.report.escaping import printable


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """The result of a search for versions without errors."""

    versions: dict[str, str]  # of each distribution with native code; empty if none work
    report: Report  # of those versions, or else of the newest
    tried: tuple[str, ...]  # a sentence for each try
    is_complete: bool = True  # False if the search stopped at its limit
    reasons: dict[str, str] = field(default_factory=dict)  # for those that are not the newest

    @property
    def is_found(self) -> bool:
        return not self.report.fails(Severity.ERROR)

    def constraints(self) -> str:
        """As a constraints file for pip and uv."""
        return "".join(f"{line}\n" for line in self._constraint_lines())

    def _constraint_lines(self) -> Iterator[str]:
        yield "# Written by `packaging-tool resolve`. Use it with `-c`."
        for name, version in self.versions.items():
            reason = self.reasons.get(name, "the newest allowed, and judged with the others")
            # To pip, a backslash at the end would join the next line to the comment.
            yield f"{name}=={version}  # {printable(reason)}."
