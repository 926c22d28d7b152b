"""The loads that fail in an installation's scenarios, and how much each matters."""

from collections.abc import Iterator

from packaging_tool.base.findings import Severity
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.python.events import Reason
from packaging_tool.model.scenarios.scenario import Refused, Scenario

from .clash import Clash
from .context import Context


def failed_loads(context: Context, *kinds: Refusal) -> Iterator[tuple[Scenario, Refused]]:
    """Each failure once for each way in which it can matter, with the best scenario for that."""
    seen = set()
    for scenario in context.scenarios.all:
        for refused in scenario.refused:
            if refused.failure.refusal in kinds:
                way = scenario.uncertainty, refused.is_caught, is_reached(context, scenario)
                if (key := (refused.failure, way, scenario.program)) not in seen:
                    seen.add(key)
                    yield scenario, refused


def is_reached(context: Context, scenario: Scenario) -> bool:
    """Whether `import PACKAGE`, or the stated sequence, gets here.

    Before its imports are followed, it may. An error or a warning has them followed.
    """
    scenarios = context.scenarios
    if scenarios.is_fixed:
        return True
    if not scenario.python or not scenario.actions[-1].key:
        return False
    return (
        not scenarios.follows_imports or scenario.actions[-1].key in scenarios.plan.index.top_level
    )


def failed_load(
    context: Context,
    scenario: Scenario,
    refused: Refused,
    *,
    problem: str,
    fix: str,
    files: dict[Binary, str],
    severity: Severity = Severity.ERROR,
    verb: str = "fails",
) -> Clash:
    """`severity` is what it would be if nothing made the load unlikely, or its failure harmless."""
    failure, doubt = refused.failure, scenario.uncertainty
    headline = f"{scenario.told(refused.loaded.root)} {verb}: {problem}"
    if failure.unless:
        headline += f", unless {failure.unless}"
        severity = min(severity, Severity.WARNING, key=lambda level: level.rank)
    if refused.is_caught:
        headline += "; the code catches that"
    # A library that nothing is seen to load relies on whatever does.
    is_a_guess = doubt and doubt.reason is not Reason.CONDITION
    if refused.is_caught or is_a_guess or not context.scenarios.environment.is_promised:
        severity = Severity.NOTE
    return Clash(
        severity=severity,
        headline=headline,
        fix=fix,
        files=files,
        cause=failure.file,
        names=failure.names,
        scenario=scenario,
        failure=failure,
    )
