"""A file's exports take over calls inside a system library that it loads."""

import functools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from packaging_tool.analysis.advice import hide
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Repair, Rule
from packaging_tool.analysis.routes import Hop
from packaging_tool.base.wording import count, short_symbol
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import library_of, stateful_part, system_use
from packaging_tool.known.system import system_facts
from packaging_tool.model.scenarios.scenario import Scenario

RULE = Rule("captured-library", repair=Repair.HIDE_SYMBOLS, can_be_confirmed=True)


class _Mix(NamedTuple):
    """A captured symbol through which a file works on one object with both copies."""

    symbol: str
    evidence: str


def check(context: Context) -> Iterator[Problem]:
    seen = set()
    for scenario, loaded in context.loads:
        system = loaded.file
        if system.role is not Role.SYSTEM:
            continue
        for interposer, names in loaded.bindings.foreign.items():
            # A program's copy of a variable is the one variable, and UNIQUE objects are shared.
            captured = common(names, interposer.symbols.exports) - interposer.symbols.copied
            captured -= system.symbols.unique & interposer.symbols.unique
            key = system, interposer, frozenset(captured)
            if interposer.is_given and captured and key not in seen:
                seen.add(key)
                yield from _judge(context, scenario, *key)


def _judge(
    context: Context,
    scenario: Scenario,
    system: Binary,
    interposer: Binary,
    captured: frozenset[str],
) -> Iterator[Problem]:
    soname = system.elf.soname
    library = system_use(soname)
    mutable = captured.intersection(system_facts(soname).get("mutable", ()))
    stateful = sorted(name for name in captured if stateful_part(soname, name))

    def problem(
        harm: Harm,
        where: Scenario,
        names: list[str],
        what: str,
        users: dict[Binary, str],
    ) -> Problem:
        evidence = f"exports {short_symbol(names[0])}, {where.how_loaded(interposer)}"
        return Problem(
            rule=RULE,
            harm=harm,
            what=f"in {where.told(interposer, *users)}, {what}",
            fix=partial(hide, context, interposer, None) if stateful or users else "none needed",
            files={interposer: evidence} | users,
            affected=list(users),
            cause=(soname, interposer.distribution),
            names=names,
            library=library,
            scenario=where,
            hops=[Hop(system, names[0], interposer)],
        )

    if stateful or mutable:
        users = [file for file in context.files if _may_use_both(soname, captured, mutable, file)]
        for user in filter(lambda user: user is not interposer, users):
            for joint in context.scenarios.together(interposer, user):
                if half := _half_of_each(joint, system, interposer, user, mutable):
                    what = f"{user} uses half of {soname} and half of the copy that captured it"
                    yield problem(
                        Harm.MIXES_BUILDS, joint, [half.symbol], what, {user: half.evidence}
                    )
                    if not joint.uncertainty:
                        break
    if stateful:
        parts = " and ".join(sorted({stateful_part(soname, name) for name in stateful}))
        what = f"{interposer} exports its own {parts}, so the system's {soname} calls into it"
        # With a stable ABI it takes a second user to do harm.
        yield problem(Harm.FRAGILE, scenario, stateful, what, {})
    elif names := sorted(name for name in captured if library and library_of(name) is library):
        what = f"{soname} uses {count(len(names), 'stateless helper')} of {interposer}"
        yield problem(Harm.HARMLESS, scenario, names, what, {})


def _may_use_both(
    soname: str, captured: frozenset[str], mutable: frozenset[str], user: Binary
) -> bool:
    """Whether the user's imports alone allow that it works on one object with both copies."""
    imports = user.symbols.imports
    if not mutable.isdisjoint(imports):
        return True
    used = frozenset(name for name in imports if stateful_part(soname, name))
    return bool(_forwarded_call(soname, captured, used))


def _half_of_each(
    scenario: Scenario, system: Binary, interposer: Binary, user: Binary, mutable: frozenset[str]
) -> _Mix | None:
    objects = scenario.process.objects
    if system not in objects:
        return None
    captured = objects[system].bindings.foreign.get(interposer, frozenset())
    used = objects[user].bindings.foreign.get(system, frozenset()) - user.symbols.copied
    if data := min(used & captured & mutable, default=None):
        return _Mix(
            data, f"uses the system's {short_symbol(data)}, which the system's code does not"
        )
    return _forwarded_call(system.elf.soname, captured, used)


@functools.lru_cache(maxsize=256)  # many users and scenarios ask the same
def _forwarded_call(soname: str, captured: frozenset[str], used: frozenset[str]) -> _Mix | None:
    forwards: dict[str, list[str]] = system_facts(soname).get("forwards", {})

    def ends_in(name: str) -> str | None:
        reached = [name]
        for current in reached:
            reached += [name for name in forwards.get(current, ()) if name not in reached]
        return next((name for name in reached[1:] if name in captured), None)

    for name in sorted(used - captured):
        if target := ends_in(name):
            part = stateful_part(soname, name)
            same_part = [name for name in used if stateful_part(soname, name) == part]
            if not all(map(ends_in, same_part)):
                return _Mix(
                    target, f"calls {short_symbol(name)}, which forwards to the captured function"
                )
    return None
