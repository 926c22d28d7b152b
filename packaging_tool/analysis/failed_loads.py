"""The loads that fail in an installation's scenarios, and who meets each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging_tool.base.evidence import Doubt
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Failure, Refusal
from packaging_tool.model.python.events import Reason
from packaging_tool.model.scenarios.scenario import Refused, Scenario

from .context import Context
from .problem import Advice, Harm, Problem, Reach, Rule, Stop

_FAILS = Stop()


class FailedLoad(NamedTuple):
    """A load that fails, in the scenario that shows it best."""

    context: Context
    scenario: Scenario
    refused: Refused

    @property
    def failure(self) -> Failure:
        return self.refused.failure

    @property
    def reach(self) -> Reach:
        """Until a package's imports are followed, its import is taken to reach every module."""
        scenarios, scenario = self.context.scenarios, self.scenario
        if self.refused.is_caught:
            return Reach.CAUGHT
        # A library that nothing is seen to load relies on whatever does load it.
        if scenario.uncertainty and scenario.uncertainty.reason is not Reason.CONDITION:
            return Reach.OPTIONAL
        if scenarios.is_fixed:
            return Reach.IMPORT
        key = scenario.actions[-1].key if scenario.python else ""
        if key and (not scenarios.follows_imports or key in scenarios.plan.index.top_level):
            return Reach.IMPORT
        return Reach.INNER_MODULE

    def problem(
        self,
        rule: Rule,
        *,
        what: str,
        fix: Advice,
        files: dict[Binary, str],
        only_if: Sequence[Doubt] = (),
        stop: Stop | None = _FAILS,
    ) -> Problem:
        doubts = list(only_if)
        if self.failure.only_if:
            doubts.append(Doubt(self.failure.only_if))
        if not self.context.scenarios.environment.is_promised:
            condition = "it is used on its own machine, which the input is not meant for"
            doubts.append(Doubt(condition, is_remote=True))
        return Problem(
            rule=rule,
            harm=Harm.STOPS,
            what=what,
            stop=stop,
            reach=self.reach,
            only_if=doubts,
            fix=fix,
            files=files,
            cause=self.failure.file,
            names=self.failure.names,
            scenario=self.scenario,
            failure=self.failure,
        )


def failed_loads(context: Context, *kinds: Refusal) -> Iterator[FailedLoad]:
    """Each failure once for each way in which it can matter."""
    seen = set()
    for scenario in context.scenarios.all:
        for refused in scenario.refused:
            if refused.failure.refusal in kinds:
                load = FailedLoad(context, scenario, refused)
                way = refused.failure, scenario.uncertainty, load.reach, scenario.program
                if way not in seen:
                    seen.add(way)
                    yield load
