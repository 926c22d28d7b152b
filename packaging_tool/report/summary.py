"""Sentences that the formats for people share."""

import re
from collections.abc import Iterable

from packaging_tool.base import limits
from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.wording import count

_BEFORE_PACKAGES = re.compile(r"(?<![^\s(`])[^\s(`=]*/(?:site|dist)-packages/")


def checked(report: Report) -> str:
    native = [item for item in report.checked if item.elf_files]
    where = native[0].input if len(native) == 1 else count(len(native), "input")
    totals = [sum(finding.severity is level for finding in report.findings) for level in Severity]
    notes, warnings, errors = totals
    results = [count(errors, "error"), count(warnings, "warning")]
    if not errors and not warnings:
        results = ["no errors or warnings"]
    if notes:
        results.append(count(notes, "note"))
    if report.suppressed:
        results.append(f"{report.suppressed:,} suppressed")
    files = count(sum(item.elf_files for item in native), "ELF file")
    if sources := sum(item.python_files for item in native):
        files += f" and {count(sources, 'Python file')}"
    return f"Checked {files}{f' in {where}' if native else ''}: {', '.join(results)}."


def not_checked(findings: Iterable[Finding]) -> list[str]:
    """A line for each thing that these findings say was left out."""
    things = list(dict.fromkeys(filter(None, (f._background.not_checked for f in findings))))
    if len(things) > limits.SHOWN_FILES + 1:
        things[limits.SHOWN_FILES :] = [f"and {len(things) - limits.SHOWN_FILES:,} more"]
    return [f"not checked: {shortened(thing)}" for thing in things]


def not_modelled(report: Report) -> str:
    """What a clean result says nothing about."""
    parts = [
        "inline code whose meaning differs between builds",
        "objects passed between hidden copies through Python or as `void *`",
        "registrations made through function pointers, after start-up or under a computed name",
    ]
    if not report.processes:
        parts += [
            "clashes that take three imports",
            "libraries that an unknown Python has loaded already",
            "LD_PRELOAD, dlclose and changes to sys.path",
        ]
    return f"Not modelled: {'; '.join(parts)}."


def without_elf(report: Report) -> list[str]:
    """A line that says that the inputs are pure Python, if all of them are."""
    if any(item.elf_files for item in report.checked):
        return []
    if len(report.checked) == 1:
        return [f"{report.checked[0].input} holds no ELF files."]
    return ["The inputs hold no ELF files."]


def fetched(report: Report) -> list[str]:
    lists = {"Fetched and judged": report.packages, "Compared with": report.compared_with}
    return [f"{title}: {', '.join(names)}." for title, names in lists.items() if names]


def judged_on(report: Report) -> list[str]:
    """A line for each system that the user has named, or else one for all."""
    titles = {
        system: f"{system.name} ({system.description})" if system.description else system.name
        for system in report.systems
    }
    if not any(system.is_named for system in titles):
        return [f"Judged on: {', '.join(sorted(titles.values()))}."] if titles else []
    lines = []
    for system, title in titles.items():
        own = [finding.severity for finding in report.findings if finding.system == system.name]
        results = (count(own.count(level), level) for level in (Severity.ERROR, Severity.WARNING))
        lines.append(f"Judged on {title}: {', '.join(results)}.")
    return lines


def shortened(text: str) -> str:
    """Installed files by their place in site-packages."""
    return _BEFORE_PACKAGES.sub("", text)


def evidence(finding: Finding, everything: bool) -> tuple[list[tuple[str, str]], str]:
    """The files to show with their evidence, and a line for the rest."""
    rows = list(finding.evidence.items())
    if everything or len(rows) <= limits.SHOWN_FILES + 1:
        return rows, ""
    return rows[: limits.SHOWN_FILES], f"and {count(len(rows) - limits.SHOWN_FILES, 'more file')}"


def advice(finding: Finding, everything: bool = False) -> list[str]:
    """What a finding rests on, where it came from and what to do, a line each."""
    lines = [f"on: {finding.system}"] if finding.system else []
    lines += [f"only if: {doubt.condition}" for doubt in finding.doubts]
    origins = finding.origins if everything else finding.origins[: limits.SHOWN_FILES]
    for origin in origins:
        place = f" ({origin.location})" if origin.location else ""
        lines.append(f"origin: {' -> '.join(origin.chain)}{place}")
    also = finding._background.also
    if everything:
        lines += [f"also: {text}" for text in also]
    elif also:
        lines.append(f"also: {count(len(also), 'other finding')} with the same cause")
    lines.append(f"fix: {finding.fix}")
    if finding.safe_order:
        lines.append(f"order: for now, this order works: `{'; '.join(finding.safe_order)}`")
    if finding.confirmation:
        lines.append(f"{finding.confirmation.status}: {finding.confirmation.detail}")
    return lines


def details(finding: Finding, everything: bool = False) -> list[str]:
    rows, rest = evidence(finding, everything)
    if not everything:
        rows = [(shortened(file), shortened(text)) for file, text in rows]
    width = max((len(file) for file, _ in rows if len(file) < 60), default=0)
    lines = [f"{file:{width}}   {text}" for file, text in rows]
    steps = advice(finding, everything)
    return [*lines, *filter(None, [rest]), *(steps if everything else map(shortened, steps))]
