"""A job summary, with a Mermaid picture of each clash."""

import re
from collections.abc import Iterator

from packaging_tool.base import limits
from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.wording import demangled, megabytes

from . import matrix, processes, summary
from .escaping import printable

_LONGEST_LABEL = 100


def render(report: Report) -> str:
    lines = ["## check-dup-symbols", ""]
    recorded = (*processes.endings(report), *processes.listing(report, everything=False))
    for sentence in (
        *recorded,
        summary.checked(report),
        *summary.judged_on(report),
        *summary.fetched(report),
        *matrix.skipped(report),
        *summary.without_elf(report),
    ):
        lines += [_text(sentence), ""]
    for heading, *body in matrix.tables(report):
        cells = [map(_text, heading), ["---"] * len(heading), *(map(_text, row) for row in body)]
        lines += [*(f"| {' | '.join(row)} |" for row in cells), ""]
    for finding in report.findings:
        lines += [f"### {finding.severity}: {finding.rule}", "", _prose(finding.message), ""]
        rows, rest = summary.evidence(finding, everything=False)
        lines += [f"- {_code(file)}: {_prose(text)}" for file, text in rows]
        more = (rest, *summary.advice(finding), *matrix.affected(finding, report))
        lines += [*(f"- {_prose(text)}" for text in more if text), ""]
        if finding.bindings and finding.severity is not Severity.NOTE:
            lines += ["```mermaid", *_picture(finding), "```", ""]
    if report.copies:
        lines += ["| Copy | Version | Exported | Size | File |", "|---|---|--:|--:|---|"]
        lines += [
            f"| {c.library} | {c.version or '?'} | {c.exported:,} | {megabytes(c.file_size)} "
            f"| {_code(c.file)} |"
            for c in report.copies
        ]
    return "\n".join(lines).rstrip() + "\n"


def _prose(text: str) -> str:
    """What stands between backticks is code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return _text(text)
    return "".join(_code(part) if number % 2 else _text(part) for number, part in enumerate(parts))


def _code(text: str) -> str:
    if re.fullmatch(r"[\w ,.;:'=/*+(){}$-]+", text, re.ASCII):
        return f"`{text}`"
    return f"<code>{_text(text)}</code>"


def _text(text: str) -> str:
    """Character references for whatever could start markup, a link or a mention."""
    unsafe = r"[^\w ,.'/()-]|(?<![^\W_])_|_(?![^\W_])|^[-\d ]|(?<=www)\."
    return re.sub(unsafe, lambda match: f"&#{ord(match[0])};", printable(text))


def _label(text: str) -> str:
    text = printable(text)
    text = text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}..."
    return re.sub(r"[^A-Za-z0-9 ,./-]", lambda match: f"#{ord(match[0])};", text)


def _picture(finding: Finding) -> Iterator[str]:
    ends = (file for binding in finding.bindings for file in (binding.source, binding.target))
    files = list(dict.fromkeys((*finding.files, *ends)))[: limits.PICTURED_FILES]
    nodes = {file: f"file{number}" for number, file in enumerate(files)}
    yield "flowchart LR"
    yield f'  start(["{_label("; ".join(finding.load_order))}"])'
    for file, node in nodes.items():
        yield f'  {node}["{_label(file)}"]'
        how = finding._background.modes.get(file, "loads")
        yield f'  start -. "{_label(how)}" .-> {node}'
    for binding in finding.bindings:
        if binding.source in nodes and binding.target in nodes:
            symbol = _label(demangled(binding.symbol))
            yield f'  {nodes[binding.source]} == "{symbol}" ==> {nodes[binding.target]}'
