"""Classes of named fields, for the model's own use."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(kind: type[_Class]) -> type[_Class]:
    """A dataclass that is compared by identity, and that the type checker keeps from changing.

    Each method that a frozen dataclass adds is compiled anew at every start of the tool.
    """
    return dataclass(eq=False, repr=False)(kind)
