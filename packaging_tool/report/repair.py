"""What `fix` planned and wrote."""

from collections.abc import Iterator

from ..findings import Severity
from ..repair.fixing import Fixed, Request
from ..repair.version_scripts import HOW_TO_PASS
from ..rules.wording import count
from . import summary
from .escaping import line


def as_text(fixed: Fixed, request: Request) -> str:
    text = "".join(f"{line(row)}\n" for row in _lines(fixed, request))
    return f"{text}\n{HOW_TO_PASS}" if request.scripts and fixed.written else text


def _lines(fixed: Fixed, request: Request) -> Iterator[str]:
    for finding in fixed.unrepaired:
        yield f"error[{finding.rule}]: {finding.message}"
        yield from (f"  {row}" for row in summary.details(finding))
        yield ""
    if fixed.unrepaired:
        yield (
            "Cannot repair: hiding symbols does not separate these files, since what they share "
            "is something that one of them needs from the other. Make the change above in the "
            "source. Nothing was written."
        )
        return
    for seal in fixed.seals:
        changes = [f"{count(len(seal.local), 'symbol')} made local"]
        changes += [f"{len(seal.protected):,} that others need made protected"] * bool(
            seal.protected
        )
        yield f"{seal.file.name} in {seal.file.source.label}: {', '.join(changes)}"
    if not fixed.seals:
        hint = " Use --warnings to end warnings too." if request.goal is Severity.ERROR else ""
        yield f"Nothing to repair.{hint}"
    yield from (f"wrote {path}" for path in fixed.written)
    if fixed.report:
        warnings = sum(finding.severity is Severity.WARNING for finding in fixed.report.findings)
        yield f"The result audits with no errors and {count(warnings, 'warning')}."
    elif not request.out:
        yield "This was a dry run: nothing was written."
