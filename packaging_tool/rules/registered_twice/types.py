"""Two modules bind one C++ type under one registry key."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Stop
from packaging_tool.analysis.shared_types import binding_module, bound_twice, registry_key, suspects
from packaging_tool.analysis.type_keys import backend_of
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.steps import Import
from packaging_tool.base.wording import count, short_symbol, some
from packaging_tool.elf.code.calls import can_read_code
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import TypeRegistry, libraries
from packaging_tool.model.python.events import Certainty
from packaging_tool.model.scenarios.scenario import Rank, Scenario
from packaging_tool.rules.incomplete_analysis import unanswered

from .rule import RULE

if TYPE_CHECKING:
    from packaging_tool.analysis.bound_types import BoundType


def check(context: Context) -> Iterator[Problem]:
    for (types, plain_key), users in context.binding_users.items():
        if len(users) < 2:
            continue
        readable = [file for file in users if can_read_code(file.elf)]
        by_key: dict[str | None, list[Binary]] = {None: [f for f in users if f not in readable]}
        for file in suspects(context.knowledge, readable, types):
            key = plain_key or registry_key(context, file, types)
            by_key.setdefault(key, []).append(file)
        for file in by_key.pop(None):
            question = f"whether a type is bound twice with {types.library}"
            yield unanswered(file, question, types.library)
        for key, files in by_key.items():
            for sides in bound_twice(context.knowledge, files, types):
                if problem := _judge(context, types, str(key), sides):
                    yield problem


def _judge(
    context: Context, types: TypeRegistry, key: str, sides: dict[Binary, list[BoundType]]
) -> Problem | None:
    modules = {file: binding_module(context, file, bound) for file, bound in sides.items()}
    scenario = _importing_both(context, *(module or file for file, module in modules.items()))
    if not scenario or not scenario.has(sides):
        return None
    first, second = scenario.in_load_order(sides)
    bound = sorted(sides[second], key=lambda kind: not kind.aborts)
    mangled = [f"_ZTS{kind.mangled.lstrip('*')}" for kind in bound]
    stop, what = _outcome(scenario.told(first, second), types, bound[0], mangled)
    evidence = f"binds {count(len(bound), 'type')} under the key {key}"
    return Problem(
        rule=RULE,
        harm=Harm.STOPS if stop else Harm.MIXES_BUILDS,
        stop=stop,
        what=what,
        only_if=list(_doubts(modules, types, key)),
        fix=partial(_advice, context, second if can_change(second) else first, types),
        files=dict.fromkeys((first, second), evidence),
        cause=(types.library, frozenset(file.distribution for file in sides)),
        names=[*dict.fromkeys(kind.python_name for kind in bound if kind.python_name), *mangled],
        library=types.library,
        scenario=scenario,
        through_symbols=False,
    )


def _doubts(modules: dict[Binary, Binary | None], types: TypeRegistry, key: str) -> Iterator[Doubt]:
    """Why a type may be bound only once after all. Code is read without its conditions."""
    first, second = modules
    unreached = next((file for file, module in modules.items() if not module), None)
    is_one_wheel = first.distribution == second.distribution and not first.is_unowned
    if unreached:
        condition = f"that code of {unreached} runs; no import is seen to call it"
        yield Doubt(condition, is_remote=is_one_wheel)
    elif is_one_wheel:
        yield Doubt("no condition in the code prevents it; the wheel's maker would have seen it")
    elif key == backend_of(first, types):
        yield Doubt("the two modules have one domain, which cannot be read in split mode")


def _outcome(
    steps: str, types: TypeRegistry, worst: BoundType, mangled: list[str]
) -> tuple[Stop | None, str]:
    """How the second import ends, and why."""
    library = types.library
    cxx_name = short_symbol(mangled[0]).removeprefix("typeinfo name for ")
    name = worst.python_name or cxx_name
    both = f"Both modules bind {some([cxx_name, *mangled[1:]])}"
    if worst.aborts:
        return Stop("abort"), f"{library} refuses a second {name}. {both}"
    if types.has_local_types:
        return Stop(), f'type "{name}" is already registered! {both} with {library}'
    return None, (
        f"in {steps}, {library} warns that type '{name}' was already registered, and leaves it "
        f"out of the second module. {both}"
    )


def _importing_both(context: Context, first: Binary, second: Binary) -> Scenario | None:
    """Two variants of a module in one distribution problem only if one import loads both."""
    if first.distribution != second.distribution:
        return min(context.scenarios.either_order(first, second), key=_sureness, default=None)
    return context.scenarios.one_import_with(first, second)


def _sureness(scenario: Scenario) -> tuple[Certainty, bool, Rank]:
    imports_both = all(isinstance(step, Import) for step in scenario.steps())
    return scenario.certainty, not imports_both, scenario.rank


def _advice(context: Context, file: Binary, types: TypeRegistry) -> str:
    namespace = "or move the types into a namespace of the project's own"
    if types.has_local_types:
        return f"in {file}, bind them with `py::module_local()`, {namespace}"
    domain = context.knowledge.bound_types(file).domain(types)
    for library in libraries().values():
        if domain and library.default_domain.get("name") == domain:
            setting = library.default_domain["setting"]
            return f"build {file} with a domain of the project's own: `-D{setting}=NAME`"
    return f"build {file} with a nanobind domain of the project's own (`NB_DOMAIN`), {namespace}"
