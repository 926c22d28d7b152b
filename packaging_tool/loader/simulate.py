"""Build the models for a set of installations, from a stated sequence or by inference."""

from collections.abc import Sequence

from ..errors import InputError
from ..inputs.environments import Environment
from ..plan.steps import Import, Load
from .model import Model


def check_sequence(models: Sequence[Model], sequence: Sequence[Import | Load]) -> None:
    """Each step must name something in at least one of the installations."""
    for step in sequence if models else ():
        if all(model.resolve(step) is None for model in models):
            what = f"module {step.module}" if isinstance(step, Import) else f"library {step.file}"
            raise InputError(f"the inputs have no {what}")


def simulate(model: Model, sequence: Sequence[Import | Load] = (), programs: bool = True) -> Model:
    """Fill a new model with its scenarios. The result may be a more exact model."""
    if sequence:
        model = exact(model)
        model.state([action for step in sequence for action in model.resolve(step) or ()])
        if programs:
            model.run_programs()
        return model
    model.explore()
    if model.leaks_flags and model.plan.has_skipped:
        return simulate(exact(model))
    return model


def exact(model: Model, environment: Environment | None = None) -> Model:
    """A new, empty model that follows every import."""
    return Model(environment or model.environment, model.plan.exactly(), model.binder)
