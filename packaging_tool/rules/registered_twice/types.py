"""Two modules bind one C++ type under one registry key."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.clash import Clash, unanswered
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.shared_types import binding_module, bound_twice, registry_key, suspects
from packaging_tool.analysis.type_keys import backend_of
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Import
from packaging_tool.base.wording import count, short_symbol, some
from packaging_tool.elf.code.calls import can_read_code
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, TypeRegistry, libraries
from packaging_tool.model.python.events import Certainty
from packaging_tool.model.scenarios.scenario import Rank, Scenario

if TYPE_CHECKING:
    from packaging_tool.analysis.bound_types import BoundType


def check(context: Context) -> Iterator[Clash]:
    for (library, plain_key), users in context.binding_users.items():
        assert library.types
        if len(users) < 2:
            continue
        readable = [file for file in users if can_read_code(file.elf)]
        by_key: dict[str | None, list[Binary]] = {None: [f for f in users if f not in readable]}
        for file in suspects(context.knowledge, readable, library.types):
            key = plain_key or registry_key(context, file, library.types)
            by_key.setdefault(key, []).append(file)
        for file in by_key.pop(None):
            yield unanswered(file, f"whether a type is bound twice with {library}", library)
        for key, files in by_key.items():
            for sides in bound_twice(context.knowledge, files, library.types):
                if clash := _judge(context, library, str(key), sides):
                    yield clash


def _judge(
    context: Context, library: Library, key: str, sides: dict[Binary, list[BoundType]]
) -> Clash | None:
    assert library.types
    modules = {file: binding_module(context, file, bound) for file, bound in sides.items()}
    scenario = _importing_both(context, *(module or file for file, module in modules.items()))
    if not scenario or not scenario.has(sides):
        return None
    first, second = scenario.in_load_order(sides)
    bound = sorted(sides[second], key=lambda kind: not kind.aborts)
    mangled = [f"_ZTS{kind.mangled.lstrip('*')}" for kind in bound]
    severity, doubt = _weighed(modules, library, key)
    return Clash(
        severity=severity,
        headline=_headline(scenario.told(first, second), library, bound[0], mangled) + doubt,
        fix=_advice(context, second if can_change(second) else first, library.types),
        files=dict.fromkeys(
            (first, second), f"binds {count(len(bound), 'type')} under the key {key}"
        ),
        cause=(library, frozenset(file.distribution for file in sides)),
        names=[*dict.fromkeys(kind.python_name for kind in bound if kind.python_name), *mangled],
        library=library,
        scenario=scenario,
        through_symbols=False,
    )


def _weighed(
    modules: dict[Binary, Binary | None], library: Library, key: str
) -> tuple[Severity, str]:
    """The severity, and a clause that gives the doubt. The code was read without its conditions."""
    assert library.types
    first, second = modules
    unreached = next((file for file, module in modules.items() if not module), None)
    is_one_wheel = first.distribution == second.distribution and not first.is_unowned
    if unreached:
        severity = Severity.NOTE if is_one_wheel else Severity.WARNING
        return severity, f" (if that code of {unreached} runs: no import is seen to call it)"
    if is_one_wheel:
        return Severity.WARNING, " (unless a condition prevents it, as its maker would have seen)"
    if key == backend_of(first, library.types):
        return (
            Severity.WARNING,
            " (unless their domains differ, which cannot be read in split mode)",
        )
    return Severity.ERROR, ""


def _headline(steps: str, library: Library, worst: BoundType, mangled: list[str]) -> str:
    assert library.types
    cxx_name = short_symbol(mangled[0]).removeprefix("typeinfo name for ")
    name, both = (
        worst.python_name or cxx_name,
        f"Both modules bind {some([cxx_name, *mangled[1:]])}",
    )
    if worst.aborts:
        return f"{steps} aborts: {library} refuses a second {name}. {both}"
    if library.types.has_local_types:
        return (
            f'{steps} raises ImportError: type "{name}" is already registered! {both} '
            f"with {library}"
        )
    return (
        f"in {steps}, {library} warns that type '{name}' was already registered, and leaves it "
        f"out of the second module. {both}"
    )


def _importing_both(context: Context, first: Binary, second: Binary) -> Scenario | None:
    """Two variants of a module in one distribution clash only if one import loads both."""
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
