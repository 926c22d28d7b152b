"""Judge one installation: choose its scenarios, and run the rules on them."""

import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from .findings import Severity
from .forking import can_fork
from .inputs.environments import Environment
from .libraries.catalogue import libraries
from .libraries.knowledge import Knowledge
from .loader.binding import Binder
from .plan.modules import top_of
from .plan.plan import plans
from .rules import rules
from .rules.clash import Clash, Rule
from .rules.context import Context
from .rules.engine import Verdict, reduced, run_rules
from .scenarios.inferred import inferred
from .scenarios.scenario import Scenario
from .scenarios.simulator import Simulator
from .scenarios.stated import stated
from .scenarios.view import Scenarios
from .steps import Import, Step
from .tracing import span

WORTH_A_PROCESS = 32 << 20  # bytes of ELF files
_MOST_REORDERED = 3  # steps; every order of so many is tried


def rehearsing(
    environments: Sequence[Environment], knowledge: Knowledge, sequence: Sequence[Step]
) -> AbstractContextManager[None]:
    """Have a second core read code for the rules, while this one works out the scenarios."""
    size = sum(file.elf.size for environment in environments for file in environment.binaries)
    # A stated sequence may load few of the files.
    if sequence or size < WORTH_A_PROCESS or not can_fork():
        return nullcontext()
    libraries()  # or else both processes would read them
    parts = [rule.rehearse for rule in rules() if rule.rehearse]
    return knowledge.answers.found_elsewhere(
        lambda: [part(one.binaries, knowledge) for one in environments for part in parts]
    )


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
        steps = tuple(scenario.steps)
        if not scenario.python or len(steps) > _MOST_REORDERED:
            return []
        if steps not in self._safe_orders:
            orders = itertools.islice(itertools.permutations(steps), 1, None)
            self._safe_orders[steps] = next((list(one) for one in orders if self._works(one)), [])
        return self._safe_orders[steps]

    def _works(self, order: tuple[Step, ...]) -> bool:
        simulator, found = self.simulator, list[Scenario]()
        actions = [action for step in order for action in simulator.resolve(step) or ()]
        simulator.follow(simulator.start, simulator.start_up() + actions, found.append)
        return not errors_in(Scenarios(simulator, found, actions), self.context.knowledge)


def errors_in(scenarios: Scenarios, knowledge: Knowledge, but: Rule | None = None) -> list[Clash]:
    context = Context(scenarios, knowledge, only_loaded=True)
    verdicts = run_rules(
        context, (rule for rule in rules() if rule.can_be_confirmed and rule is not but)
    )
    return [clash for _, clash in verdicts if clash.severity is Severity.ERROR]


def judge(
    simulator: Simulator,
    knowledge: Knowledge,
    sequence: Sequence[Step] = (),
    require: Sequence[str] = (),
) -> Judgement:
    if sequence:
        simulator = simulator.following(None)
    scenarios = stated(simulator, sequence) if sequence else inferred(simulator)
    context = Context(scenarios, knowledge, require)
    verdicts = run_rules(context)
    doubted = [] if sequence else list(filter(_rests_on_an_order, verdicts))
    if doubted:
        # An order that fails may be one that the unparsed imports rule out.
        packages = frozenset(top for verdict in doubted for top in _packages(verdict))
        simulator = simulator.following(packages)
        closer = Context(inferred(simulator, packages), knowledge, only_loaded=True)
        again = run_rules(closer, dict.fromkeys(rule for rule, _ in doubted))
        verdicts = [verdict for verdict in verdicts if not _rests_on_an_order(verdict)]
        verdicts += filter(_rests_on_an_order, again)
    return Judgement(context, reduced(verdicts), simulator)


def _rests_on_an_order(verdict: Verdict) -> bool:
    rule, clash = verdict
    if not clash.scenario or clash.severity is Severity.NOTE or rule.is_about_the_inputs:
        return False
    return any(isinstance(step, Import) for step in clash.scenario.steps[-1:])


def _packages(verdict: Verdict) -> set[str]:
    assert verdict.clash.scenario
    actions = verdict.clash.scenario.actions
    places = [action.file.location if action.file else action.key for action in actions]
    return set(map(top_of, [*places, *(file.location for file in verdict.clash.files)]))
