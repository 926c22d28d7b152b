"""The source does not tell whether a library is loaded with RTLD_GLOBAL."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.inputs.model import Binary
from packaging_tool.model.python.events import Reason

RULE = Rule("unknown-load-mode")


def check(context: Context) -> Iterator[Problem]:
    for scenario in context.scenarios.all:
        for file, (setting, _) in scenario.opened.items():
            is_reached = all(doubt.reason is Reason.UNKNOWN_MODE for doubt in setting.conditions)
            if setting.is_unknown and is_reached and file.is_given:
                matters = any(
                    _could_harm(context, other) for other in scenario.process.dependencies(file)
                )
                yield Problem(
                    rule=RULE,
                    harm=Harm.RISKY if matters else Harm.HARMLESS,
                    what=f"the dlopen mode at {setting.site} cannot be worked out from the source",
                    fix=f"use a constant mode, or state it: `--load {file}:global` (or `:local`)",
                    files={file: "may be loaded with RTLD_GLOBAL"},
                    cause=setting.site,
                )


def _could_harm(context: Context, file: Binary) -> bool:
    """Whether, if global, it would take over an input's references or a common neighbour's."""
    if any(any(copy.internals()) for copy in context.knowledge.copies(file).values()):
        return True
    return any(
        mix.interposer is file and mix.strong and scenario.uncertainty
        for scenario, _, mix in context.interpositions
    )
