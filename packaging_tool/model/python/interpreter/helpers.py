"""Find the functions through which other code reaches the loader.

Each is tried with any arguments. Unless all of its callers were followed, what it would then do
stays possible from its definition on.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from packaging_tool.base import limits
from packaging_tool.base.file_names import library_stem
from packaging_tool.model.python.events import (
    Event,
    OpenLibrary,
    OpenUnknown,
    Reason,
    SetFlags,
    certainty_of,
    chooses_a_mode,
    least_likely,
)
from packaging_tool.model.python.source.inventory import LOADER_WORDS, Helper
from packaging_tool.model.python.source.mentions import is_library_code
from packaging_tool.model.python.source.modules import ModuleIndex, top_of

from . import calls, objects
from .bodies import drained
from .frame import Jump, Run
from .program import GIVING_UP, TOO_LONG, Interpreter, Program
from .stdlib import is_loader
from .values import (
    ANY_ARGUMENTS,
    UNKNOWN,
    Arguments,
    Class,
    Function,
    Imported,
    Instance,
    Items,
    Partial,
    Table,
    Value,
    either,
    options_of,
)


def follow_helpers(program: Program) -> None:
    """Try each function that may reach the loader, and then those that mention such a one."""
    index = program.index
    leads = {key: set[str]() for key in program.inventory.modules}
    for hop in range(limits.PYTHON_HELPER_HOPS + 1):
        helpers: list[Helper] = []
        telling: set[str] = set()  # the helpers that do something known, whatever they are given
        for key, words in leads.items():
            for name, functions in _helpers_in(program, key, words | LOADER_WORDS).items():
                is_global = not functions or any(map(_chooses_a_mode, functions))
                if is_global or (not hop and index.unneeded_libraries(index.root_of(key))):
                    helpers.append(Helper(key, name, is_global))
                if is_global or any(map(_opens_an_input, functions)):
                    telling.add(name)
        leads = {}
        for key, names in program.inventory.callers(helpers, anywhere=not hop).items():
            matters = not telling.isdisjoint(names) or _names_a_library(index, key)
            if matters and is_library_code(key) and hop < limits.PYTHON_HELPER_HOPS:
                leads[key] = names
            else:
                program.unresolved_names |= names  # so those helpers' loads stay possible
        program.loader_modules.update(leads)
        program.words.update(*leads.values())


def _names_a_library(index: ModuleIndex, key: str) -> bool:
    """Whether the module could tell a helper which of its package's libraries to load."""
    names = (file.file_name for file in index.unneeded_libraries(index.root_of(key)))
    stems = (library_stem(name).removeprefix("lib") for name in names)
    return any(os.fsencode(word) in index.text(key) for word in ("*.so", *stems))


def _helpers_in(program: Program, key: str, known: set[str]) -> dict[str, list[Function]]:
    """The module's new names that lead to the loader, each with the functions that call it."""
    for parent in filter(program.is_of_interest, program.index.lineage(key)[:-1]):
        program.scope(parent)
    scope = program.scope(key)
    if not scope:
        return {}
    helpers: dict[str, list[Function]] = {}
    words, size = set(known), 0
    defined = program.defined.setdefault(key, [])
    choosing = set(known)  # the words that may choose a mode
    while size < len(words) + len(defined):  # trying a function may define others
        size = len(words) + len(defined)
        for name, value in scope.names.items():
            if name not in words and _leads_to_loader(value, words):
                words.add(str(name))
                choosing.add(str(name))
                if _is_own(value, key):
                    helpers[str(name)] = []
        for function in _mentioning(defined, words):
            if choosing.isdisjoint(function.words) or program.gives_up_on(key):
                # The helpers' own events stand for this call, if it is not worth a try or too late.
                program.unresolved_names |= words & function.words
                function.possible_events = []
                reached = {last for word in function.words for last in helpers.get(word, ())}
            elif _try_with_any_arguments(program, function) and _matters(function):
                reached = {function}
            else:
                continue
            for name in _names_for(function):
                helpers.setdefault(name, []).extend(reached)
                words.add(name)
                if _chooses_a_mode(function):
                    choosing.add(name)
    return helpers


def _mentioning(functions: list[Function], words: set[str]) -> Iterator[Function]:
    """The untried functions that mention one of `words`, to which the caller may add theirs."""
    users = defaultdict[str, list[Function]](list)
    for function in functions:
        for word in function.words:
            users[word].append(function)
    pending = [function for function in functions if not words.isdisjoint(function.words)]
    for function in pending:
        if function.possible_events is None:
            yield function
            for name in _names_for(function) & words:
                pending += users.pop(name, ())


def _leads_to_loader(value: Value, words: set[str], depth: int = 2) -> bool:
    """Whether a variable is another name for the loader, or for a helper."""
    for option in options_of(value):
        parts: Iterable[Value] = ()
        match option:
            case Imported() if option.name in words:
                return True
            case Function() if option.possible_events:
                return True
            case Class():
                parts = option.bases
            case Partial():
                parts = [option.function]
            case Items():
                parts = option.values
            case Table() | Instance() if "__name__" not in option.names:
                parts = option.names.values()
            case _ if is_loader(option):
                return True
        if depth and any(_leads_to_loader(part, words, depth - 1) for part in parts):
            return True
    return False


def _is_own(value: Value, key: str) -> bool:
    return not isinstance(value, Function) or value.scope.key != key or not value.name


def _try_with_any_arguments(program: Program, function: Function) -> bool:
    """Whether it may then call the loader."""
    key, owner = function.scope.key, function.scope.owner
    run = Run(program, key, function)
    frame = Interpreter(run, function.scope, function.syntax, function.node.lineno)
    given = ANY_ARGUMENTS
    if owner and function.scope.names is owner.names and function.kind != "staticmethod":
        is_of_class = function.kind == "classmethod" or function.name == "__new__"
        subject = owner if is_of_class else _any_instance(owner)
        given = Arguments([subject]).followed_by(given)
    function.possible_events = []
    try:
        with run.assuming(frame.uncertain(Reason.NOT_FOLLOWED)), suppress(Jump):
            drained(frame, calls.call_function(frame, function, given))
    except GIVING_UP:
        program.assume_the_worst(key, TOO_LONG)
    program.spent[top_of(key)] += run.steps
    run.undo(0)
    if any(isinstance(event, SetFlags) for event in run.events):
        function.possible_events = run.events
    else:  # what it imports is no different for that, and is tried by itself
        opens = (event for event in run.events if isinstance(event, OpenLibrary | OpenUnknown))
        distinct: dict[Event, Event] = {}
        for event in sorted(opens, key=lambda event: certainty_of(least_likely(event.conditions))):
            distinct.setdefault(event._replace(conditions=()), event)
        function.possible_events = list(distinct.values())
    return bool(function.possible_events)


def _names_for(function: Function) -> set[str]:
    """What another module must write to have it called."""
    owner = function.scope.owner
    if owner and function.name.startswith("__"):
        return {owner.name}
    is_reachable = function.scope.parent is None or owner
    return {function.name} if function.name and is_reachable else set()


def _matters(function: Function) -> bool:
    """Who calls a function is of no interest if it only loads outside libraries, and locally."""
    events = function.possible_events or ()
    is_outside = all(isinstance(event, OpenLibrary) and event.by_name for event in events)
    return not is_outside or _chooses_a_mode(function)


def _opens_an_input(function: Function) -> bool:
    events = function.possible_events or ()
    return any(isinstance(event, OpenLibrary) and not event.by_name for event in events)


def _chooses_a_mode(function: Function) -> bool:
    return any(map(chooses_a_mode, function.possible_events or ()))


def _any_instance(kind: Class) -> Instance:
    """Its methods are known, but any of its data may have been replaced."""
    instance = Instance(kind, is_open=True)
    for name, value in objects.class_variables(kind):
        if isinstance(value, int | str | None):
            instance.names.setdefault(name, either([value, UNKNOWN]))
    return instance
