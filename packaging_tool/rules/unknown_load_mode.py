"""The source does not tell whether a library is loaded with RTLD_GLOBAL."""

from collections.abc import Iterator

from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary
from ..plan.events import Reason
from .clash import Clash, Rule
from .context import Context


def check(context: Context) -> Iterator[Clash]:
    for scenario in context.scenarios.all:
        for file, (setting, _) in scenario.opened.items():
            is_reached = all(one.reason is Reason.UNKNOWN_MODE for one in setting.conditions)
            if setting.is_unknown and is_reached and file.is_given:
                matters = any(
                    _could_harm(context, one) for one in scenario.process.dependencies(file)
                )
                yield Clash(
                    Severity.WARNING if matters else Severity.NOTE,
                    Fact("mode-unknown", site=setting.site),
                    Fact("state-the-mode", file=file),
                    {file: Fact("may-be-global")},
                    setting.site,
                )


def _could_harm(context: Context, file: Binary) -> bool:
    """Whether, if global, it would take over an input's references or a common neighbour's."""
    if any(any(copy.internals()) for copy in context.knowledge.copies(file).values()):
        return True
    return any(
        one.interposer is file and one.strong and scenario.uncertainty
        for scenario, _, one in context.interpositions
    )


RULE = Rule("unknown-load-mode", 100, check)
