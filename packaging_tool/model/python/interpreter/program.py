"""Turn each module into its events, for one version of Python."""

import ast
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from packaging_tool.base import limits
from packaging_tool.inputs.model import SITE
from packaging_tool.model.python.events import (
    ANY_FLAGS,
    OUTSIDE,
    Event,
    Gap,
    ImportModule,
    ImportUnknown,
    OpenUnknown,
    Reason,
    SetFlags,
    Uncertainty,
)
from packaging_tool.model.python.source.inventory import (
    LOADER_WORDS,
    Inventory,
    may_choose_a_mode,
    words_of,
)
from packaging_tool.model.python.source.mentions import is_library_code
from packaging_tool.model.python.source.modules import ModuleIndex, parent_of, top_of
from packaging_tool.model.python.source.slicing import bearing_on
from packaging_tool.model.python.source.syntax import Syntax, UnreadableError

from . import calls, expressions, statements, stdlib
from .frame import Frame, Jump, Leaving, OutOfStepsError, Run, Supposition
from .values import (
    UNKNOWN,
    Class,
    Function,
    Imported,
    Names,
    Scope,
    Value,
    either,
    items_of,
)

TOO_LONG = "is too long or too deeply nested to be followed to its end"
_SETTING_CONSTANTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.If, ast.Try)
GIVING_UP = (OutOfStepsError, RecursionError, UnreadableError, MemoryError)


class Interpreter(Frame):
    """Joins expressions, statements and calls, each of which can hold the others."""

    evaluate = expressions.evaluate
    execute = statements.execute
    call = calls.call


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
        self.loader_modules = set(inventory.modules)  # those that call it, or a helper that does
        self.words = set(LOADER_WORDS)
        self.defined: dict[str, list[Function]] = {}
        self.unresolved_names: set[str] = set()
        self.resolving: set[tuple[str, str]] = set()
        self.gaps: dict[str, Gap] = {}
        self.asks_for_version = False
        self.spent = Counter[str]()  # steps, by top-level package
        self._modules: dict[str, _Evaluated] = {}
        self._setters: dict[str, tuple[int, dict[str, list[Function]]]] = {}
        self._nesting = 0

    def events(self, key: str) -> list[Event]:
        self.scope(key)
        events = list(self._modules[key].events)
        for function in sorted(self.defined.get(key, ()), key=lambda function: -function.position):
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
            if self._nesting >= limits.PYTHON_MODULE_DEPTH:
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
        return not run.is_shallow

    def may_lead_to_loader(self, function: Function) -> bool:
        """Whether it mentions the loader, or a helper that is known so far."""
        if not self.is_of_interest(function.scope.key):
            return False
        return bool(function.possible_events) or not self.words.isdisjoint(function.words)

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
            for declared in function.outer_names:
                setters.setdefault(declared, []).append(function)
        self._setters[key] = len(functions), setters
        return any(function not in run.stack for function in setters.get(name, ()))

    def gives_up_on(self, key: str) -> bool:
        """Where nearly all of a package may reach the loader, the rest is reported as unread."""
        is_spent = self.spent[top_of(key)] > limits.PYTHON_PACKAGE_STEPS
        if is_spent:
            self.assume_the_worst(key, TOO_LONG)
        return is_spent

    def note_gap(self, gap: Gap) -> None:
        self.gaps.setdefault(gap.location, gap)

    def suppose(self, key: str, supposed: Supposition) -> None:
        """Import a module under a supposition, which records what comes of it."""
        known = self._modules.get(key)
        self._modules[key] = module = _Evaluated()
        self._nesting += 1
        self._import(key, module, supposed)
        self._nesting -= 1
        del self._modules[key]
        if known:
            self._modules[key] = known

    def _import(self, key: str, module: _Evaluated, supposed: Supposition | None = None) -> None:
        run = Run(self, key, supposed=supposed, events=module.events, risks=module.risks)
        if not supposed and self.is_of_interest(key) and self.gives_up_on(key):
            return
        try:
            syntax = self._syntax(key)
        except UnreadableError:
            self.assume_the_worst(key, self._why_unreadable(key))
            return
        module.scope = Scope(key, names=self._dunders(key))
        frame = Interpreter(run, module.scope, syntax)
        bearing = self._worth_following(key, syntax)
        if supposed and supposed.target.startswith(OUTSIDE):  # any call may lead to its helper
            bearing |= set(syntax.tree.body)
        elif supposed:
            bearing |= bearing_on(syntax, words_of(supposed.target.rpartition("/")[2]) - {"so"})
        for statement in syntax.tree.body:
            run.statement_start = run.steps
            is_after_the_failure = supposed and supposed.site and not hasattr(statement, "name")
            run.is_shallow = statement not in bearing and not is_after_the_failure
            try:
                statements.execute(frame, [statement])
            except Jump as jump:
                if jump.kind is Leaving.RAISE:
                    module.raises = module.raises or str(jump.value)
                    if supposed and supposed.site:
                        supposed.raises[f"statement {statement.lineno}"] = str(jump.value), ()
                        break
            except GIVING_UP:
                self.assume_the_worst(key, TOO_LONG)
                run.is_exhausted |= run.steps > limits.PYTHON_STEPS
                self.spent[top_of(key)] += run.steps
                run.steps = 0
        if supposed:
            run.undo(0)
            return
        self.spent[top_of(key)] += run.steps if self.is_of_interest(key) else 0
        self._weaken_foreign_writes(run, module.scope)
        self._import_namesake(key, module)

    def _import_namesake(self, key: str, module: _Evaluated) -> None:
        """A package that changes `sys.modules` is taken to load a native module of its name."""
        namesake = f"{key}/{key.rpartition('/')[2]}"
        if self.index.is_extension_module(namesake) and b"sys.modules" in self.index.text(key):
            imported = (event.key for event in module.events if isinstance(event, ImportModule))
            if namesake not in imported:
                module.events.append(ImportModule(namesake, self.index.sources[key], ()))

    def _worth_following(self, key: str, syntax: Syntax) -> set[ast.stmt]:
        """The statements whose calls are followed. Those of the others give unknown values."""
        body = syntax.tree.body
        guards = (node for node in body if isinstance(node, ast.If | ast.Try))
        found: set[ast.stmt] = {node for node in guards if "import" in syntax.text_of(node)}
        if self.is_of_interest(key):
            return found | bearing_on(syntax, self.words)
        # Another module is wanted for its constants, or for what it does with a module of interest.
        loaders = self._loader_names(top_of(key))
        found |= bearing_on(syntax, loaders) if self._nesting == 1 and loaders else set()
        if self._nesting == 2:
            found |= {node for node in body if isinstance(node, _SETTING_CONSTANTS)}
        return found

    def _loader_names(self, package: str) -> set[str]:
        keys = (key for key in self.inventory.modules if parent_of(key) and top_of(key) == package)
        return {key.rpartition("/")[2] for key in keys}

    def _why_unreadable(self, key: str) -> str:
        if self.index.source(key).is_too_large:
            return f"is larger than the limit of {limits.SOURCE_BYTES >> 20} MiB, and was not read"
        if self.index.sources[key].endswith(".pyc"):
            return "is bytecode without its source, which is not read"
        return "does not parse as any Python 3, up to 3.15"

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

    def assume_the_worst(self, key: str, problem: str) -> None:
        """For source that was not read, or not to its end."""
        location, package = self.index.sources[key], self.index.root_of(key)
        if location in self.gaps:
            return
        source = self.index.source(key)
        chooses = source.is_too_large or may_choose_a_mode(source.read())
        self.note_gap(Gap(location, problem, chooses and is_library_code(key)))
        conditions = (Uncertainty(Reason.NOT_READ, location),)
        events: list[Event] = []
        if chooses:
            events += [
                OpenUnknown(package, ANY_FLAGS, location, conditions),
                SetFlags(ANY_FLAGS, location, conditions),
            ]
        self._modules[key].events += [*events, ImportUnknown(f"{package}/*", location, conditions)]
