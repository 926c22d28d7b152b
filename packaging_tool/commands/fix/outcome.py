"""What `fix` planned and wrote, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.wording import count
from packaging_tool.report import summary
from packaging_tool.report.escaping import line

_HOW_TO_PASS = """\
Pass a script to the link of its file:
  CMake       target_link_options(TARGET PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/SCRIPT")
  setuptools  Extension(..., extra_link_args=["-Wl,--version-script=SCRIPT"])
  Meson       link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'SCRIPT']
  Bazel       linkopts = ["-Wl,--version-script=$(location SCRIPT)"], additional_linker_inputs = ["SCRIPT"]
"""  # noqa: E501


@dataclass(frozen=True)
class Change:
    """What a repair does to one file."""

    file: str
    wheel: str
    description: str


@dataclass
class Fixed:
    """What `fix` planned and wrote."""

    changes: list[Change] = field(default_factory=list)
    unrepaired: list[Finding] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # each completes the word "Cannot"
    has_failed: bool = False
    written: list[Path] = field(default_factory=list)
    report: Report | None = None  # of the repaired wheels


def as_text(fixed: Fixed, goal: Severity, wrote_scripts: bool, is_dry_run: bool) -> str:
    rows = _unrepaired(fixed) if fixed.has_failed else _repaired(fixed, goal, is_dry_run)
    text = "".join(f"{line(row)}\n" for row in rows)
    return f"{text}\n{_HOW_TO_PASS}" if wrote_scripts and fixed.written else text


def _unrepaired(fixed: Fixed) -> Iterator[str]:
    for finding in fixed.unrepaired:
        yield f"{finding.severity}[{finding.rule}]: {finding.message}"
        yield from (f"  {row}" for row in summary.details(finding))
        yield ""
    yield from (f"Cannot {refusal}." for refusal in fixed.refusals)
    yield (
        "Cannot repair: no safe change to the built files ends this. Make the change above in "
        "the source. Nothing was written."
    )


def _repaired(fixed: Fixed, goal: Severity, is_dry_run: bool) -> Iterator[str]:
    for change in fixed.changes:
        yield f"{change.file} in {change.wheel}: {change.description}"
    if not fixed.changes:
        hint = " Use --warnings to end warnings too." if goal is Severity.ERROR else ""
        yield f"Nothing to repair.{hint}"
    yield from (f"Cannot {refusal}." for refusal in fixed.refusals)
    yield from (f"wrote {path}" for path in fixed.written)
    if is_dry_run:
        yield "This was a dry run: nothing was written."
    elif fixed.report:
        warnings = sum(finding.severity is Severity.WARNING for finding in fixed.report.findings)
        yield f"The result audits with no errors and {count(warnings, 'warning')}."
