"""The one sequence that the user gave."""

from collections.abc import Sequence

from packaging_tool.base.errors import InputError
from packaging_tool.base.steps import Import, Run, Step
from packaging_tool.inputs.model import Role
from packaging_tool.model.python.events import Certainty

from .plugins import plugin_loads
from .scenario import Action, Scenario
from .simulator import Simulator
from .view import Scenarios


class AbsentStepError(InputError):
    """A stated step names something that the inputs lack."""


def check_sequence(simulators: Sequence[Simulator], sequence: Sequence[Step]) -> None:
    """Each step must name something in at least one of the installations."""
    for step in sequence:
        if simulators and all(simulator.resolve(step) is None for simulator in simulators):
            if isinstance(step, Import):
                raise AbsentStepError(f"the inputs have no module {step.module}")
            if isinstance(step, Run):
                raise AbsentStepError(f"{step.file}: is no program for the inputs' machine")
            raise AbsentStepError(f"the inputs have no library {step.file}")


def stated(simulator: Simulator, sequence: Sequence[Step], programs: bool = True) -> Scenarios:
    """The inputs' own `programs` are run too, each in its own process."""
    actions = [action for step in sequence for action in simulator.resolve(step) or ()]
    files = simulator.environment.binaries
    if len(actions) == 1 and isinstance(sequence[0], Run):
        started = simulator.follow(simulator.start, actions)
        actions += plugin_loads(started, files, surely=True)
    elif not actions or not isinstance(actions[0].step, Run):
        actions = simulator.start_up() + actions
    found: list[Scenario] = []
    for assumes in Certainty:
        assumed = (action._replace(assumes=assumes) for action in actions)
        simulator.follow(simulator.start, assumed, found.append)
    for file in files:
        if programs and file.elf.is_program and file.role is Role.MAIN:
            simulator.follow(simulator.start, [Action(Run(file.name), "", file)], found.append)
    return Scenarios(simulator, found, actions)
