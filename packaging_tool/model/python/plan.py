"""The load plan of one installation: which modules act on the loader, and how."""

import functools
from collections.abc import Callable, Container, Iterator
from typing import TYPE_CHECKING, NamedTuple

from packaging_tool.inputs.environments import Environment

from .events import (
    Event,
    Gap,
    OpenLibrary,
    OpenUnknown,
    Reason,
    SetFlags,
    Uncertainty,
    chooses_a_mode,
    least_likely,
)
from .source.inventory import Inventory, words_of
from .source.modules import ModuleIndex

if TYPE_CHECKING:  # most wheels never need them
    from .interpreter.program import Program
    from .source.syntax import Syntax


class Fate(NamedTuple):
    """How a module's import goes on once something that it asks for has failed."""

    site: str  # where it asks
    error: str = ""  # the class that leaves the module; empty if the import goes on
    uncertainty: Uncertainty | None = None  # about whether it does leave


class Plan:
    """The events of an installation's modules, under one version of Python."""

    def __init__(
        self,
        index: ModuleIndex,
        inventory: Inventory,
        syntax: Callable[[str], "Syntax"],
        python: tuple[int, int],
    ) -> None:
        self.index, self._inventory, self._syntax, self._python = index, inventory, syntax, python
        self.mentions = inventory.mentions
        self.events = functools.cache(self._events)
        modules = sorted(self._program.loader_modules) if inventory.modules else []
        self.loader_modules = modules  # those that call it, or a helper that does
        # Those that may do so when they are imported.
        self.active = {key: None for key in modules if self._loader_events(key)}
        self.choosing_a_mode = {
            key for key in self.active if any(map(_is_seen_to_choose, self.events(key)))
        }

    @functools.cached_property
    def _program(self) -> "Program":
        from .interpreter.helpers import follow_helpers
        from .interpreter.program import Program

        program = Program(self.index, self._inventory, self._syntax, self._python)
        follow_helpers(program)
        return program

    def _events(self, key: str) -> list[Event]:
        return self._program.events(key)

    @functools.cached_property
    def _supposing(self) -> "Program":
        """A second evaluation, so that what is only supposed leaves no trace in the first."""
        from .interpreter.program import Program

        program = Program(self.index, self._inventory, self._syntax, self._python)
        if self.loader_modules:
            program.loader_modules, program.words = set(self.loader_modules), self._program.words
        return program

    def fate(self, key: str, target: str, error: str, also: Container[str] = ()) -> Fate | None:
        """What becomes of a module's import if `target` raises. None if it never meets that."""
        from .interpreter.frame import Supposition

        failing = Supposition(target, error, also)
        self._supposing.suppose(key, failing)
        if not failing.site:
            return None
        raises = failing.raises
        if raises and failing.site not in raises:  # code also raises for reasons of its own
            working = Supposition(target, "")
            self._supposing.suppose(key, working)
            raises = {site: how for site, how in raises.items() if working.raises.get(site) != how}
        if not raises:
            return Fate(failing.site)
        surest = min(raises.values(), key=lambda how: len(how[1]))
        kind, conditions = raises.get(failing.site, surest) if surest[1] else surest
        return Fate(failing.site, kind, least_likely(conditions))

    def asked_for_through(self, key: str, function: str) -> set[str]:
        """What a module's import asks for, when the code that leads to a function is followed."""
        from .interpreter.frame import Supposition

        nothing_fails = Supposition(function, "")
        self._supposing.suppose(key, nothing_fails)
        return nothing_fails.asked

    def helpers_opening_by_name(self, key: str) -> Iterator[tuple[str, str]]:
        """The module's functions that ask the system for a library, each with its name."""
        for function in self._program.defined.get(key, ()) if key in self.active else ():
            for event in function.possible_events or ():
                if isinstance(event, OpenLibrary) and event.by_name:
                    yield function.name, event.target

    def _loader_events(self, key: str) -> list[Event]:
        kinds = (SetFlags, OpenLibrary, OpenUnknown)
        return [event for event in self.events(key) if isinstance(event, kinds)]

    @property
    def gaps(self) -> list[Gap]:
        return list(self._program.gaps.values()) if "_program" in vars(self) else []

    @property
    def depends_on_the_version(self) -> bool:
        return bool(self.loader_modules) and self._program.asks_for_version

    @property
    def signature(self) -> list[tuple[str, list[Event]]]:
        return [(key, self.events(key)) for key in self.active]

    @functools.cached_property
    def loader_words(self) -> frozenset[str]:
        """The words in the modules that call the loader, such as functions that they look up."""
        return words_of(
            b"\n".join(map(self.index.text, self.loader_modules)).decode(errors="replace")
        )


def _is_seen_to_choose(event: Event) -> bool:
    """Ignores calls in functions that nothing is seen to call.

    To assume that one runs, and runs early, would be two guesses at once.
    """
    reasons = {condition.reason for condition in event.conditions}
    return chooses_a_mode(event) and Reason.NOT_FOLLOWED not in reasons


def plans(environment: Environment) -> list[Plan]:
    """One for each group of the installation's Pythons under which the loader is used alike."""
    index = ModuleIndex(environment)
    inventory = Inventory(index)

    @functools.cache
    def syntax(key: str) -> "Syntax":
        from .source.syntax import Syntax, UnreadableError

        if index.source(key).is_too_large or index.sources[key].endswith(".pyc"):
            raise UnreadableError
        return Syntax(index.text(key))

    first, *others = environment.pythons
    found = [Plan(index, inventory, syntax, first)]
    if not found[0].depends_on_the_version:
        return found
    for python in others:
        plan = Plan(index, inventory, syntax, python)
        if all(plan.signature != known.signature for known in found):
            found.append(plan)
    return found
