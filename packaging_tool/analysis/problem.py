"""What a rule is, and the facts that it reports. How bad they are is decided elsewhere."""

import enum
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging_tool.base.evidence import Blame, Confirmation, Doubt
from packaging_tool.base.steps import Step
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library
from packaging_tool.model.loader.objects import Failure
from packaging_tool.model.scenarios.scenario import Scenario

from .context import Context
from .routes import Hop

# Advice that takes work is a function, which is called only if the advice is shown.
Advice = str | Callable[[], str]


class Repair(enum.Enum):
    """What `fix` can do about a rule's problems."""

    NOTHING = enum.auto()
    HIDE_SYMBOLS = enum.auto()
    RENAME_LIBRARY = enum.auto()
    ADD_SEARCH_PATH = enum.auto()
    CLEAR_STACK = enum.auto()


@dataclass(frozen=True, eq=False)
class Rule:
    """A kind of problem."""

    name: str
    # The rules whose problems only restate one of this rule's, if they are in the same files.
    supersedes: tuple["Rule", ...] = ()
    repair: Repair = Repair.NOTHING
    can_be_confirmed: bool = False  # by running its load order
    is_about_a_name: bool = False  # baselines know it by its names, and not by its library
    is_about_the_inputs: bool = False  # it is reported even if it names no file of a main input
    is_always_shown: bool = False  # even as a note


class Harm(enum.Enum):
    """What a problem does when it happens."""

    STOPS = enum.auto()  # a load fails, the process aborts, or something required is not there
    MIXES_BUILDS = enum.auto()  # one build's code runs with another's code or data
    MISMATCHES = enum.auto()  # a file cannot load beside the dependency that it was built to use
    RISKY = enum.auto()  # real crashes have this shape
    FRAGILE = enum.auto()  # likewise, but it usually works
    HARMLESS = enum.auto()


class Reach(enum.Enum):
    """Who meets a problem."""

    IMPORT = enum.auto()  # whoever imports the package, or takes the stated steps
    INNER_MODULE = enum.auto()  # whoever imports one module of it
    OPTIONAL = enum.auto()  # nobody who uses only what the package's own code is seen to load
    CAUGHT = enum.auto()  # the package's code, which goes on


class Stop(NamedTuple):
    """How a scenario's steps end."""

    verb: str = "fail"  # or "abort"
    where: str = ""  # as in "on glibc 2.41 and later", if other systems get past it


class Seen(enum.Enum):
    """What a real process showed of a problem."""

    NOTHING = enum.auto()  # that speaks for or against it
    FAILED = enum.auto()
    RAN_CLEANLY = enum.auto()  # against the prediction
    GOT_PAST = enum.auto()  # the load failed, and the process went on or may have
    PROBED = enum.auto()  # the process looked for a library, and went on without it


class Observation(NamedTuple):
    """What a recorded run, or one of `--confirm`'s loads, adds to a problem."""

    seen: Seen = Seen.NOTHING
    remark: str = ""  # a clause for the end of the message
    confirmation: Confirmation | None = None
    blame: Blame = Blame.NONE
    initialising: Binary | None = None  # the file in whose start-up code the process ended


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """One thing that a user could fix or accept on its own."""

    rule: Rule
    harm: Harm
    what: str  # with a `stop`, the reason for it; else a whole sentence
    stop: Stop | None = None
    reach: Reach = Reach.IMPORT
    only_if: Sequence[Doubt] = ()  # besides those of its scenario
    fix: Advice = "none needed"
    files: dict[Binary, str] = field(default_factory=dict)  # each with its evidence
    affected: Sequence[Binary] = ()  # those of the files that only suffer
    names: Sequence[str] = ()
    # Where each name is a fault of its own, this gives the problem for only some of them.
    narrowed: Callable[[Sequence[str]], "Problem"] | None = None
    library: Library | None = None
    scenario: Scenario | None = None
    hops: Sequence[Hop] = ()
    failure: Failure | None = None  # if it is a load that fails
    through_symbols: bool = True  # False if no change of symbols or file names can end it
    # For a distribution, the version from which on every release has the problem.
    works_below: Mapping[str, str] = field(default_factory=dict)
    lacks: str = ""  # a library that the system could be given
    system: str = ""  # the label of the one that the user named
    not_checked: str = ""  # for what was left out: how a report's last lines name it
    cause: Hashable = None  # problems of one rule and cause are shown as one finding
    crowd: Hashable = None  # and so are those of one crowd, if there are many
    inputs: Sequence[str] = ()  # the labels of those that it is about
    context: Context | None = None  # in which it was detected
    observed: Observation = field(default_factory=Observation)

    @property
    def culprits(self) -> list[Binary]:
        """The files of which one would have to change."""
        return [file for file in self.files if file not in self.affected]

    @property
    def subject(self) -> str:
        """With the rule and the culprits, what a baseline knows the problem by."""
        if self.rule.is_about_a_name:
            return " ".join(self.names)
        return self.library.name if self.library else ""

    @property
    def distributions(self) -> frozenset[str]:
        return frozenset(file.distribution for file in self.files)

    @functools.cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        if self.scenario and self.scenario.uncertainty:
            return (self.scenario.uncertainty.as_a_doubt(), *self.only_if)
        return tuple(self.only_if)

    @functools.cached_property
    def steps(self) -> list[Step]:
        return self.scenario.steps(*self.files) if self.scenario else []

    @property
    def advice(self) -> str:
        return self.fix if isinstance(self.fix, str) else self.fix()
