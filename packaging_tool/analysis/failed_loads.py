"""The loads that fail in an installation's scenarios, and who meets each."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import module_file
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Failure, Refusal
from packaging_tool.model.python.events import REFUSED_IMPORT, Reason
from packaging_tool.model.python.importers import Extent, Failing, Spread
from packaging_tool.model.scenarios.scenario import Refused, Scenario

from .context import Context
from .problem import Advice, Harm, Problem, Reach, Rule, Stop


@dataclass(frozen=True, eq=False)
class FailedLoad:
    """A load that fails, in the scenario that shows it best."""

    context: Context
    scenario: Scenario
    refused: Refused

    @property
    def failure(self) -> Failure:
        return self.refused.failure

    @property
    def way(self) -> Reach:
        """Who meets it, by the scenario alone.

        Until a package's imports are followed, its import is taken to reach every module.
        """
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

    @functools.cached_property
    def spread(self) -> Spread:
        """The imports of its distribution that fail with it."""
        if self.way not in (Reach.CAUGHT, Reach.INNER_MODULE) or not self.scenario.python:
            return Spread()
        scenarios, root = self.context.scenarios, self.refused.loaded.root
        others = {
            _failing(refused)
            for scenario in (scenarios.all if self.refused.is_caught else ())
            for refused in scenario.refused
            if refused.failure.refusal is self.failure.refusal and not refused.failure.only_if
        }
        distribution = "" if root.is_unowned else root.distribution
        importers = self.context.knowledge.importers(scenarios.plan)
        return importers.spread(distribution, _failing(self.refused), others)

    @property
    def _raised_again(self) -> Failing | None:
        """The import around a caught failure, if that fails after all."""
        if not self.refused.is_caught:
            return None
        keys = self.context.scenarios.plan.index.lineage(self.scenario.actions[-1].key)
        around = (key for key in keys if key != _failing(self.refused).key)
        return next(filter(None, map(self.spread.failing.get, around)), None)

    @property
    def reach(self) -> Reach:
        if self.way not in (Reach.CAUGHT, Reach.INNER_MODULE):
            return self.way
        if self.way is Reach.CAUGHT and not self._raised_again:
            return Reach.CAUGHT
        witness = self.spread.witness
        is_sure = self.refused.is_caught or (witness and not witness.uncertainty)
        is_central = is_sure and self.spread.extent >= Extent.MANY_PUBLIC_MODULES
        return Reach.IMPORT if is_central or self.context.scenarios.is_fixed else Reach.INNER_MODULE

    @property
    def doubts(self) -> Iterator[Doubt]:
        if self.failure.only_if:
            yield self.failure.only_if
        if self._raised_again and (uncertainty := self._raised_again.uncertainty):
            yield uncertainty.as_a_doubt()
        if not self.context.scenarios.environment.is_promised:
            condition = "it is used on its own machine, which the input is not meant for"
            yield Doubt(condition, is_remote=True)

    def problem(
        self,
        rule: Rule,
        *,
        what: str,
        fix: Advice,
        files: dict[Binary, str],
        only_if: Sequence[Doubt] = (),
        verb: str = "fail",
    ) -> Problem:
        root, system = self.refused.loaded.root, self.context.scenarios.environment.system
        affected = []
        if system and root.is_given and not any(file.is_given for file in files):
            affected.append(root)  # the fault is the system's, but it is the input that fails
        return Problem(
            rule=rule,
            harm=Harm.STOPS,
            what=what,
            stop=Stop(verb, self.failure.where),
            reach=self.reach,
            only_if=[*only_if, *self.doubts],
            fix=fix,
            files=files | dict.fromkeys(affected, "needs it"),
            affected=affected,
            cause=self.failure.file,
            names=self.failure.names,
            scenario=self.scenario,
            failure=self.failure,
        )


def _failing(refused: Refused) -> Failing:
    """The import or the `dlopen` that raises."""
    location = refused.loaded.root.location
    module = module_file(location)
    if module and refused.is_import:
        return Failing(module.key, REFUSED_IMPORT)
    return Failing(location, "OSError")


def failed_loads(context: Context, *kinds: Refusal) -> Iterator[FailedLoad]:
    """Each failure once for each way in which it can matter."""
    seen = set()
    for scenario in context.scenarios.all:
        for refused in scenario.refused:
            if refused.failure.refusal in kinds:
                load = FailedLoad(context, scenario, refused)
                way = refused.failure, scenario.uncertainty, load.way, scenario.program
                if way not in seen:
                    seen.add(way)
                    yield load
