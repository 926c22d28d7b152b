"""Judge one installation: choose its scenarios, and run the rules on them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging_tool.analysis.clash import Clash, Repair
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.base import limits
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Import, Step
from packaging_tool.base.tracing import span
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.binding import Binder
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.python.events import Reason
from packaging_tool.model.python.plan import plans
from packaging_tool.model.python.source.modules import top_of
from packaging_tool.model.scenarios.inferred import inferred
from packaging_tool.model.scenarios.scenario import Action, Scenario
from packaging_tool.model.scenarios.simulator import ALL_IMPORTS, Following, Simulator
from packaging_tool.model.scenarios.stated import stated
from packaging_tool.model.scenarios.view import Scenarios
from packaging_tool.rules import RULES, undefined_symbol

from .engine import Verdict, reduced, run_rules


def simulators(environments: Sequence[Environment]) -> list[Simulator]:
    """One for each installation, and each way in which its Pythons use the loader."""
    found = []
    for environment in environments:
        binder = Binder(environment.uses_musl)
        with span("plan"):
            found += [Simulator(environment, plan, binder) for plan in plans(environment)]
    return found


@dataclass(eq=False)
class Judgement:
    """An installation's verdicts, and the scenarios that they come from."""

    context: Context
    verdicts: list[Verdict]
    simulator: Simulator  # that follows all imports of the packages that the verdicts involve
    _safe_orders: dict[tuple[Step, ...], list[Step]] = field(default_factory=dict)

    def safe_order(self, scenario: Scenario) -> list[Step]:
        """The same steps in an order without errors, if the model finds one."""
        steps = tuple(scenario.steps())
        if not scenario.python or len(steps) > limits.REORDERED_STEPS:
            return []
        if steps not in self._safe_orders:
            orders = itertools.islice(itertools.permutations(steps), 1, None)
            self._safe_orders[steps] = next(
                (list(order) for order in orders if self._works(order)), []
            )
        return self._safe_orders[steps]

    def _works(self, order: tuple[Step, ...]) -> bool:
        """Whether the order, and then all the other inputs, load without an error in its packages.

        To assume that an import loads all of its package saves parsing it, if that works too.
        """
        stated = [self.simulator.resolve(step) or [] for step in order]
        actions = [action for some in stated for action in some]
        packages = frozenset(
            top_of(action.file.location if action.file else action.key) for action in actions
        )
        others = self._all_of(set(map(top_of, self.simulator.plan.index.top_level)) - packages)
        everything = [
            action
            for some in stated
            for action in (*some, *self._all_of({top_of(part.key) for part in some}))
        ]
        if self._is_clean(self.simulator, everything + others, packages):
            return True
        return self._is_clean(
            self.simulator.following(Following(packages)), actions + others, packages
        )

    def _all_of(self, packages: set[str]) -> list[Action]:
        """The imports of every module of the packages that acts on the loader."""
        plan = self.simulator.plan
        modules = filter(plan.index.is_extension_module, plan.index.extensions)
        keys = (key for key in (*plan.active, *modules) if top_of(key) in packages)
        return [action for key in keys for action in self.simulator.import_actions(key)]

    def _is_clean(
        self, simulator: Simulator, actions: list[Action], packages: frozenset[str]
    ) -> bool:
        found: list[Scenario] = []
        simulator.follow(simulator.start, simulator.start_up() + actions, found.append)
        errors = errors_in(Scenarios(simulator, found, actions), self.context.knowledge)
        involved = (
            top_of(file.location).partition(".")[0] for clash in errors for file in clash.files
        )
        return packages.isdisjoint(involved)


def errors_in(scenarios: Scenarios, knowledge: Knowledge) -> list[Clash]:
    context = Context(scenarios, knowledge, only_loaded=True)
    verdicts = run_rules(context, (rule for rule in RULES if rule.can_be_confirmed))
    # A library that the machine lacks, or a stack that it refuses, fails in every order.
    clashes = (
        clash
        for rule, clash in verdicts
        if rule.repair not in (Repair.ADD_SEARCH_PATH, Repair.CLEAR_STACK) or clash.hops
    )
    return [clash for clash in clashes if clash.severity is Severity.ERROR]


def judge(
    simulator: Simulator,
    knowledge: Knowledge,
    sequence: Sequence[Step] = (),
    require: Sequence[str] = (),
) -> Judgement:
    if sequence:
        simulator = simulator.following(ALL_IMPORTS)
    scenarios = stated(simulator, sequence) if sequence else inferred(simulator)
    context = Context(scenarios, knowledge, require)
    verdicts = run_rules(context)
    doubted = [] if sequence else list(filter(_rests_on_an_order, verdicts))
    if doubted:
        # An order that fails may be one that the unparsed imports rule out.
        packages = frozenset(top for verdict in doubted for top in _packages(verdict))
        packages |= _lenders(doubted, context)
        followed = packages
        if any(map(_providers, doubted)):  # any package's import may make those global
            followed |= set(map(top_of, simulator.plan.index.top_level))
        simulator = simulator.following(Following(followed, _awaited(doubted)))
        closer = Context(inferred(simulator, packages), knowledge, only_loaded=True)
        suspected = {rule for rule, _ in doubted}
        again = run_rules(closer, filter(suspected.__contains__, RULES))
        verdicts = [verdict for verdict in verdicts if not _rests_on_an_order(verdict)]
        verdicts += filter(_is_in_an_import, again)
    return Judgement(context, reduced(verdicts), simulator)


def _rests_on_an_order(verdict: Verdict) -> bool:
    is_loud = verdict.clash.severity is not Severity.NOTE
    return is_loud and not verdict.rule.is_about_the_inputs and _is_in_an_import(verdict)


def _is_in_an_import(verdict: Verdict) -> bool:
    scenario = verdict.clash.scenario
    if not scenario:
        return False
    is_blocked = scenario.uncertainty and scenario.uncertainty.reason is Reason.BLOCKED
    return bool(is_blocked) or any(isinstance(step, Import) for step in scenario.steps()[-1:])


def _packages(verdict: Verdict) -> set[str]:
    assert verdict.clash.scenario
    actions = verdict.clash.scenario.actions
    places = [action.file.location if action.file else action.key for action in actions]
    return set(map(top_of, [*places, *(file.location for file in verdict.clash.files)]))


def _awaited(verdicts: list[Verdict]) -> dict[Binary, bool]:
    """The files of the clashes, and whether any has them global."""
    files: dict[Binary, bool] = {}
    for _, clash in verdicts:
        assert clash.scenario
        process = clash.scenario.process
        for file in clash.files:
            files[file] = files.get(file, False) or file in process.global_scope
    return files


def _lenders(verdicts: list[Verdict], context: Context) -> set[str]:
    """The packages whose import may load a library or a symbol that another file lacks."""
    names = (name for _, clash in verdicts if clash.failure for name in clash.failure.names)
    files = [file for name in names for file in context.namesakes.get(name, ())]
    files += (file for verdict in verdicts for file in _providers(verdict))
    return {top_of(file.location).partition(".")[0] for file in files}


def _providers(verdict: Verdict) -> Sequence[Binary]:
    """The inputs that define a symbol for want of which a load fails."""
    failure = verdict.clash.failure
    if verdict.rule is undefined_symbol.RULE and failure and failure.refusal is Refusal.SYMBOL:
        return failure.others
    return ()
