"""The wheels of a release, as a table of Pythons and platforms."""

import os
import re
from collections.abc import Iterator

from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.wording import count

_PLATFORM = re.compile(r"(many|musl|)linux(?:\d+|_\d+_\d+)?_(\w+)")


def _releases(report: Report) -> dict[str, list[str]]:
    """The inputs of each release that has several wheels."""
    releases: dict[str, list[str]] = {}
    for item in report.checked:
        parts = os.path.basename(item.input).split("-")
        if item.input.endswith(".whl") and len(parts) >= 5:
            releases.setdefault(" ".join(parts[:2]), []).append(item.input)
    return {title: wheels for title, wheels in releases.items() if len(wheels) > 1}


def _place(wheel: str) -> tuple[str, str]:
    """Its Python and its platform. The platform is '' if it is not Linux."""
    interpreter, abi, platform = wheel.removesuffix(".whl").split("-")[-3:]
    python = interpreter if abi == "none" else f"{interpreter}-{abi}"
    if abi.startswith(("cp", "pypy")):
        python = abi if abi.startswith("cp") else interpreter
    if linux := _PLATFORM.match(platform):
        return python, f"musl-{linux[2]}" if linux[1] == "musl" else linux[2]
    return python, platform if platform == "any" else ""


def tables(report: Report) -> Iterator[list[list[str]]]:
    """For each release, rows of cells. The first row and the first column are headings."""
    for title, wheels in _releases(report).items():
        cells: dict[tuple[str, str], list[str]] = {}
        for wheel in wheels:
            cells.setdefault(_place(wheel), []).append(wheel)
        linux = [place for place in cells if place[1]]
        pythons = sorted({python for python, _ in linux}, key=_numerically)
        rows = [[title, *pythons]]
        for platform in sorted({platform for _, platform in linux}):
            results = (_result(report, cells.get((python, platform), [])) for python in pythons)
            rows.append([platform, *results])
        if linux:
            yield rows


def _numerically(python: str) -> list[str]:
    return [part.zfill(4) for part in re.split(r"(\d+)", python)]


def _result(report: Report, wheels: list[str]) -> str:
    own = [each.severity for each in report.findings if not set(wheels).isdisjoint(each.inputs)]
    for severity in Severity.ERROR, Severity.WARNING:
        if severity in own:
            return count(own.count(severity), severity)
    return "ok" if wheels else "-"


def as_lines(report: Report) -> Iterator[str]:
    for rows in tables(report):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield from skipped(report)


def not_for_linux(report: Report) -> set[str]:
    wheels = (wheel for wheels in _releases(report).values() for wheel in wheels)
    return {wheel for wheel in wheels if not _place(wheel)[1]}


def skipped(report: Report) -> list[str]:
    others = not_for_linux(report)
    return [f"Skipped, as not for Linux: {count(len(others), 'wheel')}."] if others else []


def affected(finding: Finding, report: Report) -> list[str]:
    """A line for each release, that says which of its wheels have the finding."""
    lines = []
    for title, wheels in _releases(report).items():
        linux = [wheel for wheel in wheels if _place(wheel)[1]]
        places = [" ".join(_place(wheel)) for wheel in linux if wheel in finding.inputs]
        if places:
            which = f"all {len(linux)}" if len(places) == len(linux) > 1 else ", ".join(places)
            lines.append(f"wheels of {title}: {which}")
    return lines
