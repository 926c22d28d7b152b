"""Turn each module into its events, for one version of Python.

A function that can reach the loader is also tried with any arguments. Unless all of its callers
were followed, what it would then do stays possible from its definition on.
"""

import ast
import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ..inputs.model import SITE
from . import calls, externals, objects, statements, stdlib
from .events import (
    ANY_FLAGS,
    Event,
    Gap,
    ImportUnknown,
    OpenLibrary,
    OpenUnknown,
    Reason,
    SetFlags,
    Uncertainty,
    certainty_of,
    chooses_a_mode,
    least_likely,
)
from .inventory import LOADER_WORDS, Budget, Helper, Inventory, may_choose_a_mode, mentions
from .modules import ModuleIndex, parent_of
from .run import Frame, Jump, Leaving, OutOfStepsError, Run
from .slicing import bearing_on
from .syntax import Syntax, UnreadableError
from .values import (
    ANY_ARGUMENTS,
    UNKNOWN,
    Arguments,
    Class,
    Function,
    Imported,
    Instance,
    Items,
    Names,
    Partial,
    Scope,
    Table,
    Value,
    either,
    items_of,
    options_of,
)

MOST_HOPS = 4  # modules between a loader call and the import that leads to it
_MOST_NESTED_MODULES = 12
_SHORT_MODULE = 2000  # characters
_GIVING_UP = (OutOfStepsError, RecursionError, UnreadableError, MemoryError)


@dataclass(eq=False)
class _Evaluated:
    """What importing one module was found to do."""

    scope: Scope | None = None
    events: list[Event] = field(default_factory=list)
    raises: str = ""
    risks: list[str] = field(default_factory=list)


class Program:
    """The inputs' Python code. Each module is evaluated once, when it is first asked about."""

    def __init__(
        self,
        index: ModuleIndex,
        inventory: Inventory,
        syntax: Callable[[str], Syntax],
        python: tuple[int, int],
    ) -> None:
        self.index, self.inventory, self._syntax, self._python = index, inventory, syntax, python
        self.functions = stdlib.functions(index)
        self.has_yield = functools.cache(_has_yield)
        self.loader_modules = set(inventory.modules)  # those that call it, or a helper that does
        self.words = set(LOADER_WORDS)  # the names that are known to lead to the loader
        self.defined: dict[str, list[Function]] = {}
        self.unresolved_names: set[str] = set()  # used on something unknown
        self.resolving: set[tuple[str, str]] = set()
        self.gaps: dict[str, Gap] = {}
        self.asks_for_version = False
        self._modules: dict[str, _Evaluated] = {}
        self._setters: dict[str, tuple[int, dict[str, list[Function]]]] = {}
        self._nesting = 0
        self._follow_helpers()

    def events(self, key: str) -> list[Event]:
        self.scope(key)
        events = list(self._modules[key].events)
        for function in sorted(self.defined.get(key, ()), key=lambda one: -one.position):
            if function.possible_events and not self._is_accounted_for(function):
                events[function.position : function.position] = function.possible_events
        return events

    def _is_accounted_for(self, function: Function) -> bool:
        if function.has_escaped or function.name in self.unresolved_names:
            return False
        return function.was_called

    def scope(self, key: str) -> Scope | None:
        """A source module's variables, after its import."""
        if key not in self._modules:
            if self._nesting >= _MOST_NESTED_MODULES:
                return None
            self._modules[key] = module = _Evaluated()
            if key in self.index.sources:
                self._nesting += 1
                self._import(key, module)
                self._nesting -= 1
        return self._modules[key].scope

    def failures(self, key: str) -> tuple[str, list[str]]:
        """What importing the module surely raises, and what it may."""
        if not self.scope(key):
            return "", ["*"]
        return self._modules[key].raises, self._modules[key].risks

    def is_evaluated(self, key: str) -> bool:
        return key in self._modules

    def may_consult(self, run: Run, key: str) -> bool:
        """Whether a module is worth evaluating for one of its values. If not, that is unknown."""
        if key in self._modules or self.is_of_interest(key) or key not in self.index.sources:
            return True
        return not run.is_shallow and self.inventory.can_afford(key, Budget.VALUES)

    def may_lead_to_loader(self, function: Function) -> bool:
        """Whether it mentions the loader, or a helper that is known so far."""
        if not self.is_of_interest(function.scope.key):
            return False
        return bool(function.possible_events) or mentions(function.text, frozenset(self.words))

    def is_of_interest(self, key: str) -> bool:
        return key in self.loader_modules

    def version_info(self) -> Value:
        self.asks_for_version = True
        return items_of([*self._python, UNKNOWN, "final", 0], is_mutable=False)

    def may_rebind(self, package: str, name: str) -> bool:
        """Whether a package hides a submodule, as `from .load import load` does."""
        if package not in self.index.sources or f"{package}/{name}" not in self.loader_modules:
            return False
        scope = self.scope(package)
        return bool(scope and isinstance(scope.names.get(name), Imported | Function | Class))

    def may_be_changed(self, run: Run, key: str, name: str) -> bool:
        """Whether code that this run does not follow may assign to a variable or an attribute."""
        if not self.is_of_interest(run.key) or name.startswith("__"):
            return False
        if self.inventory.is_assigned_from_outside(key, name, but=run.key):
            return True
        if key == run.key and not run.subject:
            return False
        functions = self.defined.get(key, [])
        known, setters = self._setters.get(key, (0, {}))
        for function in functions[known:]:
            for declared in calls.declared_names(function.text):
                setters.setdefault(declared, []).append(function)
        self._setters[key] = len(functions), setters
        return any(function not in run.stack for function in setters.get(name, ()))

    def note_gap(self, reason: str, location: str, may_load_globally: bool) -> None:
        self.gaps.setdefault(location, Gap(reason, location, may_load_globally))

    def _import(self, key: str, module: _Evaluated) -> None:
        run = Run(self, key, events=module.events, risks=module.risks)
        try:
            syntax = self._syntax(key)
        except UnreadableError:
            is_compiled = self.index.sources[key].endswith(".pyc")
            self._assume_the_worst(key, "only-bytecode" if is_compiled else "not-parsed")
            return
        module.scope = Scope(key, names=self._dunders(key))
        frame = Frame(run, module.scope, syntax)
        bearing = self._worth_following(key, syntax)
        for statement in syntax.tree.body:
            run.statement_start = run.steps
            run.is_shallow = statement not in bearing
            try:
                statements.execute(frame, [statement])
            except Jump as jump:
                if jump.kind is Leaving.RAISE:
                    module.raises = module.raises or str(jump.value)
            except _GIVING_UP:
                self._assume_the_worst(key, "over-budget")
                run.steps = 0
        self._weaken_foreign_writes(run, module.scope)

    def _worth_following(self, key: str, syntax: Syntax) -> set[ast.stmt]:
        """The statements whose calls are followed. Those of the others give unknown values."""
        if self.is_of_interest(key) and len(syntax.text) > _SHORT_MODULE:
            return bearing_on(syntax, self.words)
        if self._nesting > 2 and not self.is_of_interest(key):
            return set()
        if len(syntax.text) <= _SHORT_MODULE:
            return set(syntax.tree.body)
        guards = (one for one in syntax.tree.body if isinstance(one, ast.If | ast.Try))
        return {one for one in guards if "import" in syntax.text_of(one)}

    def _dunders(self, key: str) -> Names:
        file = self.index.path(key)
        return {
            "__file__": file,
            "__name__": self.index.name(key),
            "__package__": self.index.name(self.index.package_of(key)),
            "__path__": items_of([f"{SITE}/{parent_of(self.index.sources[key])}"]),
            "__spec__": stdlib.specification(self.index, key),
        }

    def _weaken_foreign_writes(self, run: Run, scope: Scope) -> None:
        """Other imports may come before this one, and then do not see what it changed."""
        for names, key, old, was_bound in reversed(run.log):
            is_foreign = names is not scope.names and "__name__" in names
            is_lazy = names is not scope.names and old is None and self._nesting == 1
            if was_bound and key in names and (is_foreign or is_lazy):
                names[key] = either([names[key], old])

    def _assume_the_worst(self, key: str, reason: str) -> None:
        """For source that was not read, or not to its end."""
        location, package = self.index.sources[key], self.index.root_of(key)
        source = self.index.source(key)
        is_too_large = source.is_too_large
        chooses = is_too_large or may_choose_a_mode(source.read())
        if location in self.gaps:
            return
        self.note_gap("too-large" if is_too_large else reason, location, chooses)
        conditions = (Uncertainty(Reason.NOT_READ, location),)
        events: list[Event] = []
        if chooses:
            events += [
                OpenUnknown(package, ANY_FLAGS, location, conditions),
                SetFlags(ANY_FLAGS, location, conditions),
            ]
        self._modules[key].events += [*events, ImportUnknown(f"{package}/*", location, conditions)]

    def _follow_helpers(self) -> None:
        """Try each function that may reach the loader, and then those that mention such a one."""
        leads = {key: set(LOADER_WORDS) for key in self.inventory.by_urgency()}
        for hop in range(MOST_HOPS + 1):
            helpers: list[Helper] = []
            for key, words in leads.items():
                for name, functions in self._helpers_in(key, words).items():
                    is_global = not functions or any(map(_chooses_a_mode, functions))
                    if is_global or (not hop and self.index.has_unneeded_library(key)):
                        helpers.append(Helper(key, name, is_global))
            callers = self.inventory.callers(helpers, anywhere=not hop)
            global_names = {helper.name for helper in helpers if helper.is_global}
            leads = {}
            for key in sorted(callers, key=lambda key: self.index.source(key).size):
                is_local = global_names.isdisjoint(callers[key])
                budget = Budget.LOCAL_CALLERS if is_local else Budget.GLOBAL_CALLERS
                if hop == MOST_HOPS:
                    self.unresolved_names |= callers[key]
                elif self.is_of_interest(key) or self.inventory.can_afford(key, budget):
                    leads[key] = callers[key]
                else:
                    self.unresolved_names |= callers[key]
            self.loader_modules.update(leads)
            self.words.update(*leads.values())

    def _helpers_in(self, key: str, words: set[str]) -> dict[str, list[Function]]:
        """The names through which others reach the loader in this module, if they are new."""
        for parent in self.index.lineage(key)[:-1]:
            if self.is_of_interest(parent):
                self.scope(parent)
        scope = self.scope(key)
        if not scope:
            return {}
        helpers: dict[str, list[Function]] = {}
        fresh = set(words)
        local: set[str] = set()  # helpers that choose no mode, whatever they are given
        while fresh:
            aliases = {
                str(name)
                for name, value in scope.names.items()
                if name not in words and self._leads_to_loader(value, words)
            }
            helpers |= {name: [] for name in aliases if self._is_own(scope.names[name], key)}
            pattern, found = frozenset(fresh | aliases), set()
            words = words | aliases
            for function in self.defined.get(key, ()):
                if function.possible_events is not None or not mentions(function.text, pattern):
                    continue
                if not mentions(function.text, frozenset(words - local)):
                    self.unresolved_names |= local  # their own events stand for this call too
                    function.possible_events = []
                elif not self._try_with_any_arguments(function):
                    continue
                for name in _names_for(function):
                    found.add(name)
                    helpers.setdefault(name, []).append(function)
            local = {
                name
                for name, functions in helpers.items()
                if functions
                and name not in LOADER_WORDS
                and not any(map(_chooses_a_mode, functions))
            }
            fresh = found - words
            words = words | found
        return helpers

    def _leads_to_loader(self, value: Value, words: set[str], depth: int = 2) -> bool:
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
                case _ if externals.is_loader(option):
                    return True
            if depth and any(self._leads_to_loader(part, words, depth - 1) for part in parts):
                return True
        return False

    def _is_own(self, value: Value, key: str) -> bool:
        return not isinstance(value, Function) or value.scope.key != key or not value.name

    def _try_with_any_arguments(self, function: Function) -> bool:
        """Whether it may then call the loader."""
        key, owner = function.scope.key, function.scope.owner
        run = Run(self, key, function)
        frame = Frame(run, function.scope, function.syntax, function.outline.lineno)
        given = ANY_ARGUMENTS
        if owner and function.scope.names is owner.names and function.kind != "staticmethod":
            is_of_class = function.kind == "classmethod" or function.name == "__new__"
            subject = owner if is_of_class else _any_instance(owner)
            given = Arguments([subject]).followed_by(given)
        function.possible_events = []
        try:
            with run.assuming(frame.uncertain(Reason.NOT_FOLLOWED)), suppress(Jump):
                calls.drained(frame, calls.call_function(frame, function, given))
        except _GIVING_UP:
            self._assume_the_worst(key, "over-budget")
        run.undo(0)
        if any(isinstance(event, SetFlags) for event in run.events):
            function.possible_events = run.events
        else:  # what it imports is no different for that, and is tried by itself
            opens = (event for event in run.events if isinstance(event, OpenLibrary | OpenUnknown))
            distinct: dict[Event, Event] = {}
            for event in sorted(opens, key=lambda one: certainty_of(least_likely(one.conditions))):
                distinct.setdefault(event._replace(conditions=()), event)
            function.possible_events = list(distinct.values())
        return bool(function.possible_events)


def _any_instance(kind: Class) -> Instance:
    """Its methods are known, but any of its data may have been replaced."""
    instance = Instance(kind, is_open=True)
    for ancestor in objects.ancestors(kind):
        for name, value in ancestor.names.items() if isinstance(ancestor, Class) else ():
            if isinstance(value, int | str | None):
                instance.names.setdefault(name, either([value, UNKNOWN]))
    return instance


def _names_for(function: Function) -> set[str]:
    """What another module must write to have it called."""
    owner = function.scope.owner
    if owner and function.name.startswith("__"):
        return {owner.name}
    is_reachable = function.scope.parent is None or owner
    return {function.name} if function.name and is_reachable else set()


def _chooses_a_mode(function: Function) -> bool:
    return any(map(chooses_a_mode, function.possible_events or ()))


def _has_yield(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    return False
