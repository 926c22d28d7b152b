"""A job summary, with a Mermaid picture of each clash."""

import re
from collections.abc import Iterator

from ..elf.names import demangled
from ..findings import Finding, Report, Severity
from ..rules.wording import megabytes
from . import summary
from .escaping import printable

_MOST_FILES = 12
_LONGEST_LABEL = 100


def render(report: Report) -> str:
    lines = ["## check-dup-symbols", ""]
    for sentence in (summary.checked(report), *summary.without_elf(report)):
        lines += [_text(sentence), ""]
    for finding in report.findings:
        lines += [f"### {finding.severity}: {finding.rule}", "", _text(finding.message), ""]
        lines += [*(f"- {_text(line)}" for line in summary.details(finding, _MOST_FILES)), ""]
        if finding.bindings and finding.severity is not Severity.NOTE:
            lines += ["```mermaid", *_picture(finding), "```", ""]
    if report.copies:
        lines += ["| Copy | Version | Exported | Size | File |", "|---|---|--:|--:|---|"]
        lines += [
            f"| {c.library} | {c.version or '?'} | {c.exported:,} | {megabytes(c.file_size)} "
            f"| {_text(c.file)} |"
            for c in report.copies
        ]
    return "\n".join(lines).rstrip() + "\n"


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
    files = list(dict.fromkeys((*finding.files, *ends)))[:_MOST_FILES]
    nodes = {file: f"file{number}" for number, file in enumerate(files)}
    yield "flowchart LR"
    yield f'  start(["{_label("; ".join(finding.load_order))}"])'
    for file, node in nodes.items():
        yield f'  {node}["{_label(file)}"]'
        how = re.search(
            r"loaded RTLD_[A-Z_|]+|needed by|the program", finding.evidence.get(file, "")
        )
        yield f'  start -. "{_label(how[0] if how else "loads")}" .-> {node}'
    for binding in finding.bindings:
        if binding.source in nodes and binding.target in nodes:
            symbol = _label(demangled(binding.symbol))
            yield f'  {nodes[binding.source]} == "{symbol}" ==> {nodes[binding.target]}'
