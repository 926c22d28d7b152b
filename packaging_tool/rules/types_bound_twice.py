"""Two modules bind one C++ type under one registry key. Part of `registered-twice`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..elf.hashed import common
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library, TypeRegistry, libraries
from ..libraries.knowledge import Knowledge
from ..libraries.type_keys import LARGE, mentioned_types, takes_from_a_library
from ..scenarios.scenario import Scenario
from ..steps import Import
from .advice import can_change
from .clash import Clash
from .context import Context, a_few_pairs

if TYPE_CHECKING:
    from ..libraries.bound_types import BoundType

_Pair = tuple[Binary, Binary]
_FEW_MODULES = 24  # whose code is quicker to read than a large file is to search
_MOST_MODULES = 200  # of a shared library, that are asked whether they bind a type


def types_bound_twice(context: Context) -> Iterator[Clash]:
    for (library, key), files in context.binding_users.items():
        assert library.types
        for pair, names in _suspects(context.knowledge, files, library.types).items():
            if clash := _judge(context, library, key, pair, names):
                yield clash


def rehearse_types(files: Sequence[Binary], knowledge: Knowledge) -> None:
    for (library, key), users in knowledge.binding_users(files).items():
        assert library.types
        for pair, names in _suspects(knowledge, users, library.types).items():
            if key:  # else only the scenarios tell whether the two have one key
                _bound_by_both(knowledge, library.types, pair, names)


def _suspects(
    knowledge: Knowledge, files: list[Binary], types: TypeRegistry
) -> dict[_Pair, frozenset[str]]:
    """The pairs of files with types that both may bind."""
    if len(files) < 2:
        return {}
    by_id = {id(file): file for file in files}

    def find() -> dict[tuple[int, int], set[str]]:
        pairs: dict[tuple[int, int], set[str]] = {}
        for name, sharers in _holders(knowledge, files, types).items():
            for one, other in a_few_pairs(sharers, most=8):
                pairs.setdefault((id(one), id(other)), set()).add(name)
        return pairs

    found = knowledge.answers.to(("suspects", types.registering, *by_id), find)
    return {(by_id[one], by_id[other]): frozenset(names) for (one, other), names in found.items()}


def _bound_by_both(
    knowledge: Knowledge, types: TypeRegistry, pair: _Pair, names: frozenset[str]
) -> dict[Binary, list[BoundType]]:
    """How each file binds the types that both surely do. Empty if there are none."""
    smaller, larger = sorted(pair, key=lambda file: file.elf.size)

    def find() -> list[list[BoundType]]:
        few = knowledge.bound_types(smaller).among(types, names)
        both = knowledge.bound_types(larger).among(types, set(few)) if few else {}
        return [[few[name] for name in few if name in both], list(both.values())] if both else []

    found = knowledge.answers.to(("bound", types.registering, id(smaller), id(larger), names), find)
    return dict(zip((smaller, larger), found, strict=False))


def _holders(
    knowledge: Knowledge, files: list[Binary], types: TypeRegistry
) -> dict[str, list[Binary]]:
    """For each type, the files that may bind it.

    Most modules share no type with any other, which their data tells without their code.
    """
    files = sorted(filter(knowledge.can_read_code, files), key=lambda file: file.elf.size)
    names: dict[Binary, set[str]] = {}
    for file in files:
        found = None
        if file is files[-1] and file.elf.size > LARGE:
            wanted = set[str]().union(*names.values())
            if wanted and len(files) <= _FEW_MODULES:
                bound = (knowledge.bound_types(one).candidates(types) for one in files[:-1])
                wanted.intersection_update(set[str]().union(*bound))
            found = mentioned_types(file, wanted)
        if found is None:
            found = knowledge.type_names(file, types)
        if found is None:
            found = set(knowledge.bound_types(file).candidates(types))
        names[file] = found
    counts = Counter(name for some in names.values() for name in some)
    holders: dict[str, list[Binary]] = {}
    for file in files:
        # A type that no smaller file binds must be in a larger one too, or it is of no interest.
        counts.subtract(names[file])
        shared = {name for name in names[file] if counts[name]}
        if shared or _is_bound_by_another(knowledge, names[file], holders, types):
            for name in knowledge.bound_types(file).candidates(types):
                holders.setdefault(name, []).append(file)
    return holders


def _is_bound_by_another(
    knowledge: Knowledge, names: set[str], holders: dict[str, list[Binary]], types: TypeRegistry
) -> bool:
    others = dict.fromkeys(file for name in sorted(names) for file in holders.get(name, ()))
    return any(knowledge.bound_types(file).among(types, names) for file in others)


def _key(context: Context, file: Binary, types: TypeRegistry) -> str | None:
    """For a library that formats it. The ABI tag may be in a shared copy."""
    holder = file
    for name in takes_from_a_library(file, types):
        for scenario in context.scenarios.loading(file)[:1]:
            holder = scenario.process.provider(file, name) or file
    if not context.knowledge.can_read_code(holder):
        return None
    tag = context.knowledge.bound_types(holder).tag(types)
    domain = context.knowledge.bound_types(file).domain(types)
    return None if tag is None or domain is None else types.key_format % (tag, domain)


def _judge(
    context: Context, library: Library, key: str, pair: _Pair, names: frozenset[str]
) -> Clash | None:
    types, knowledge = library.types, context.knowledge
    assert types
    if not key:
        key = _key(context, pair[0], types) or ""
        if not key or key != _key(context, pair[1], types):
            return None
    sides = _bound_by_both(knowledge, types, pair, names)
    if not sides:
        return None
    modules = [_module(context, file, sides[file]) for file in pair]
    scenario = _importing_both(context, modules[0] or pair[0], modules[1] or pair[1])
    if not scenario or not scenario.has(pair):
        return None
    first, second = scenario.in_load_order(pair)
    bound = sides[second]
    worst = next((one for one in bound if one.aborts), bound[0])
    kind = "type-refused" if types.has_local_types else "type-left-out"
    mangled = [f"_ZTS{one.mangled.lstrip('*')}" for one in dict.fromkeys([worst, *bound])]
    return Clash(
        Severity.ERROR if all(modules) else Severity.WARNING,
        Fact(
            "enum-refused" if worst.aborts else kind,
            scenario=scenario,
            library=library,
            shown=worst.python_name or Fact("unnamed"),
            names=mangled,
        ),
        _advice(context, second if can_change(second) else first, types),
        {file: Fact("binds-types", types=len(bound), key=key) for file in (first, second)},
        (library, frozenset(file.distribution for file in pair)),
        [*dict.fromkeys(one.python_name for one in (worst, *bound) if one.python_name), *mangled],
        library,
        scenario,
        through_symbols=False,
    )


def _module(context: Context, file: Binary, bound: list[BoundType]) -> Binary | None:
    """The module whose import binds one of the types. One library may serve several."""
    if file.entry_points:
        return file
    code = context.knowledge.bound_types(file)
    users = [user for user in context.borrowers(file) if user.entry_points]
    for user in users[:_MOST_MODULES]:
        called = common(user.symbols.imports, file.symbols.exports)
        entries = [name for name in sorted(called) if not file.symbols.definition(name).is_data]
        if any(code.is_reached(one.function, entries) for one in bound):
            return user
    return None


def _importing_both(context: Context, one: Binary, other: Binary) -> Scenario | None:
    """Two variants of a module in one distribution clash only if one import loads both."""
    if one.distribution != other.distribution:
        return min(context.scenarios.either_order(one, other), key=_sureness, default=None)
    return context.scenarios.one_import_with(one, other)


def _sureness(scenario: Scenario) -> tuple[int, bool, tuple[int, ...]]:
    imports_both = all(isinstance(step, Import) for step in scenario.steps)
    return scenario.sort_key[0], not imports_both, scenario.sort_key


def _advice(context: Context, file: Binary, types: TypeRegistry) -> Fact:
    if types.has_local_types:
        return Fact("make-it-local", file=file)
    domain = context.knowledge.bound_types(file).domain(types)
    for library in libraries().values():
        if library.default_domain.get("name") == domain:
            return Fact("own-domain-setting", file=file, setting=library.default_domain["setting"])
    return Fact("own-domain", file=file)
