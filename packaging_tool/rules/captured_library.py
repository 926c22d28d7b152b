"""A file's exports take over calls inside a system library that it loads."""

import functools
from collections.abc import Iterator

from ..elf.hashed import common
from ..elf.names import demangled
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.catalogue import library_of, stateful_part, system_use
from ..libraries.routes import Hop
from ..loader.scenario import Scenario
from ..loader.system import system_facts
from .clash import Clash, Context
from .wording import count, hide_advice, running


def check(context: Context) -> Iterator[Clash]:
    for scenario, link in context.links():
        system = link.file
        if system.role is not Role.SYSTEM:
            continue
        for captor, names in link.bindings.foreign.items():
            # A program's copy of a variable is the one variable, and UNIQUE objects are shared.
            captured = common(names, captor.symbols.exports) - captor.symbols.copied
            captured -= system.symbols.unique & captor.symbols.unique
            if captor.is_given and captured:
                yield from _judge(context, scenario, system, captor, frozenset(captured))


def _judge(
    context: Context, scenario: Scenario, system: Binary, captor: Binary, captured: frozenset[str]
) -> Iterator[Clash]:
    library, mutable = system_use(system.name), captured.intersection(_facts(system, "mutable"))
    stateful = sorted(name for name in captured if stateful_part(system.name, name))
    fix = hide_advice(captor)

    def clash(severity: Severity, text: str, names: list[str], where: Scenario) -> Clash:
        files = {captor: f"exports {demangled(names[0])}, {where.how_loaded(captor)}"}
        cause = system, captor.distribution
        hops = [Hop(system, names[0], captor)]
        message = f"in {running(where)}, {text}"
        return Clash(severity, message, fix, files, cause, names, library, where, hops)

    for user in context.files if stateful or mutable else ():
        wanted = user.symbols.imports.keys()
        if user is captor or wanted.isdisjoint({*mutable, *_facts(system, "forwards")}):
            continue
        for joint in context.model.together(captor, user):
            if half := _half_of_each(joint, system, captor, user, mutable):
                text = (
                    f"{user.name} uses half of {system.name} and half of the copy that captured it"
                )
                error = clash(Severity.ERROR, text, [half[1]], joint)
                error.files[user] = half[0]
                yield error
                if not joint.doubt:
                    break
    if stateful:
        parts = " and ".join(sorted({stateful_part(system.name, name) for name in stateful}))
        text = f"{system.name}'s own {parts} code runs the copy in {captor.name}"
        yield clash(Severity.WARNING, text, stateful, scenario)
    elif names := sorted(name for name in captured if library and library_of(name) is library):
        text = f"{system.name} uses {count(len(names), 'stateless helper')} of {captor.name}"
        yield clash(Severity.NOTE, text, names, scenario)


def _facts(system: Binary, key: str) -> list[str]:
    return list(system_facts(system.name).get(key, ()))


def _half_of_each(
    scenario: Scenario, system: Binary, captor: Binary, user: Binary, mutable: frozenset[str]
) -> tuple[str, str] | None:
    """Evidence that `user` works on one object with both copies, and the captured symbol."""
    links = scenario.process.links
    if system not in links:
        return None
    captured = links[system].bindings.foreign.get(captor, frozenset())
    used = links[user].bindings.foreign.get(system, frozenset()) - user.symbols.copied
    if data := min(used & captured & mutable, default=None):
        return f"uses the system's {demangled(data)}, which the system's code does not", data
    return _forwarded_call(system, captured, used)


@functools.lru_cache(maxsize=256)  # many users and scenarios ask the same
def _forwarded_call(
    system: Binary, captured: frozenset[str], used: frozenset[str]
) -> tuple[str, str] | None:
    forwards: dict[str, list[str]] = system_facts(system.name).get("forwards", {})

    def ends_in(name: str) -> str | None:
        reached = [name]
        for current in reached:
            reached += [one for one in forwards.get(current, ()) if one not in reached]
        return next((one for one in reached[1:] if one in captured), None)

    for name in sorted(used - captured):
        if target := ends_in(name):
            part = stateful_part(system.name, name)
            same_part = [one for one in used if stateful_part(system.name, one) == part]
            if not all(map(ends_in, same_part)):
                return f"calls {demangled(name)}, which forwards to the captured function", target
    return None
