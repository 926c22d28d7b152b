"""What a rule is, and what it reports."""

import enum
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Step
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library
from packaging_tool.model.loader.objects import Failure
from packaging_tool.model.scenarios.scenario import Scenario

from .context import Context
from .routes import Hop


class Repair(enum.Enum):
    """What `fix` can do about a rule's findings."""

    NOTHING = enum.auto()
    HIDE_SYMBOLS = enum.auto()
    RENAME_LIBRARY = enum.auto()
    ADD_SEARCH_PATH = enum.auto()
    CLEAR_STACK = enum.auto()


@dataclass(eq=False, kw_only=True)
class Clash:
    """One thing that a rule found."""

    severity: Severity
    headline: str
    fix: str = "none needed"
    files: dict[Binary, str] = field(default_factory=dict)  # each with its evidence
    cause: Hashable = None  # clashes of one rule and cause become one finding
    names: Sequence[str] = ()
    library: Library | None = None
    scenario: Scenario | None = None
    hops: Sequence[Hop] = ()
    through_symbols: bool = True  # False if no change of symbols or file names can end it
    inputs: Sequence[str] = ()  # the labels of those that it is about, if it has no files
    failure: Failure | None = None  # if it is a load that fails
    is_unknown: bool = False  # a search stopped early, so this is for `incomplete-analysis`
    steps: Sequence[Step] = ()  # of the scenario; the engine fills them in


def unanswered(file: Binary, question: str, library: Library | None = None) -> Clash:
    """What a rule reports when its verdict rests on a search that gave no answer."""
    return Clash(
        severity=Severity.NOTE,
        headline=f"the machine code does not tell {question}",
        fix="load the files for real, under `packaging-tool run`",
        files={file: "could not be followed to the end"},
        cause=question,
        library=library,
        is_unknown=True,
    )


@dataclass(eq=False)
class Rule:
    """A kind of finding."""

    name: str
    check: Callable[[Context], Iterable[Clash]] | None = None  # None if the gate raises it
    # Its findings make those of these rules needless, if they have the same files and are no worse.
    supersedes: tuple["Rule", ...] = ()
    repair: Repair = Repair.NOTHING
    can_be_confirmed: bool = False  # by running its load order
    is_about_a_name: bool = False  # baselines know it by its names, and not by its library
    is_about_the_inputs: bool = False  # it is reported even if it names no file of a main input
    is_always_shown: bool = False  # even as a note
