"""What a rule is, and what it reports."""

import enum
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import field

from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library
from ..libraries.knowledge import Knowledge
from ..libraries.routes import Hop
from ..records import record
from ..scenarios.scenario import Scenario
from .context import Context


class Repair(enum.Enum):
    """What `fix` can do about a rule's findings."""

    NOTHING = enum.auto()
    HIDE_SYMBOLS = enum.auto()
    RENAME_LIBRARY = enum.auto()


@record
class Clash:
    """One thing that a rule found, as facts."""

    severity: Severity
    headline: Fact
    fix: Fact
    files: dict[Binary, Fact] = field(default_factory=dict)  # each with its evidence
    cause: Hashable = None  # clashes of one rule and cause become one finding
    names: Sequence[str] = ()
    library: Library | None = None
    scenario: Scenario | None = None
    hops: Sequence[Hop] = ()
    through_symbols: bool = True  # False if no change of symbols or file names can end it
    shown_as: Scenario | None = None  # the scenario without the steps that do not matter
    inputs: Sequence[str] = ()  # the labels of those that it is about, if it has no files


@record
class Rule:
    """A kind of finding."""

    name: str
    rank: int  # lower ones are reported first, and lead a finding that merges several
    check: Callable[[Context], Iterable[Clash]] | None = None  # None if the gate raises it
    # Its findings make those of these rules needless, if they have the same files and are no worse.
    supersedes: tuple["Rule", ...] = ()
    repair: Repair = Repair.NOTHING
    can_be_confirmed: bool = False  # by running its load order
    is_about_a_name: bool = False  # baselines know it by its names, and not by its library
    is_about_the_inputs: bool = False  # it is reported even if it names no file of a main input
    is_always_shown: bool = False  # even as a note
    reads_code: bool = False  # it runs last, since a second core may be doing that for it
    # Asks what `check` will, as far as the files alone tell. It runs on that core.
    rehearse: Callable[[Sequence[Binary], Knowledge], object] | None = None
