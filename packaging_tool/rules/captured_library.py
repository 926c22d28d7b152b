"""A file's exports take over calls inside a system library that it loads."""

import functools
from collections.abc import Iterator

from ..elf.hashed import common
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.catalogue import library_of, stateful_part, system_use
from ..libraries.routes import Hop
from ..libraries.system import system_facts
from ..scenarios.scenario import Scenario
from .advice import hide
from .clash import Clash, Repair, Rule
from .context import Context


def check(context: Context) -> Iterator[Clash]:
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
) -> Iterator[Clash]:
    soname = system.elf.soname
    library, mutable = system_use(soname), captured.intersection(_facts(soname, "mutable"))
    stateful = sorted(name for name in captured if stateful_part(soname, name))

    def clash(
        severity: Severity, kind: str, names: list[str], where: Scenario, **more: object
    ) -> Clash:
        evidence = Fact("exports", symbol=names[0], how=where.how_loaded(interposer))
        is_harmless = kind == "only-helpers"
        return Clash(
            severity,
            Fact(kind, scenario=where, system=soname, interposer=interposer, **more),
            Fact("none-needed") if is_harmless else hide(context, interposer, None),
            {interposer: evidence},
            (soname, interposer.distribution),
            names,
            library,
            where,
            [Hop(system, names[0], interposer)],
        )

    for user in context.files if stateful or mutable else ():
        if user is interposer or not _may_use_both(soname, captured, mutable, user):
            continue
        for joint in context.scenarios.together(interposer, user):
            if half := _half_of_each(joint, system, interposer, user, mutable):
                error = clash(Severity.ERROR, "half-of-each", [half[1]], joint, user=user)
                error.files[user] = half[0]
                yield error
                if not joint.uncertainty:
                    break
    if stateful:
        parts = sorted({stateful_part(soname, name) for name in stateful})
        # With a stable ABI it takes a second user to do harm, and this order may not even happen.
        severity = Severity.NOTE if scenario.uncertainty else Severity.WARNING
        yield clash(severity, "stateful-part", stateful, scenario, parts=parts)
    elif names := sorted(name for name in captured if library and library_of(name) is library):
        yield clash(Severity.NOTE, "only-helpers", names, scenario, helpers=len(names))


def _facts(soname: str, key: str) -> list[str]:
    return list(system_facts(soname).get(key, ()))


def _may_use_both(
    soname: str, captured: frozenset[str], mutable: frozenset[str], user: Binary
) -> bool:
    """Told from its imports, before any order is tried."""
    imports = user.symbols.imports
    if not mutable.isdisjoint(imports):
        return True
    used = frozenset(name for name in imports if stateful_part(soname, name))
    return bool(_forwarded_call(soname, captured, used))


def _half_of_each(
    scenario: Scenario, system: Binary, interposer: Binary, user: Binary, mutable: frozenset[str]
) -> tuple[Fact, str] | None:
    """Evidence that `user` works on one object with both copies, and the captured symbol."""
    objects = scenario.process.objects
    if system not in objects:
        return None
    captured = objects[system].bindings.foreign.get(interposer, frozenset())
    used = objects[user].bindings.foreign.get(system, frozenset()) - user.symbols.copied
    if data := min(used & captured & mutable, default=None):
        return Fact("uses-other-data", symbol=data), data
    return _forwarded_call(system.elf.soname, captured, used)


@functools.lru_cache(maxsize=256)  # many users and scenarios ask the same
def _forwarded_call(
    soname: str, captured: frozenset[str], used: frozenset[str]
) -> tuple[Fact, str] | None:
    forwards: dict[str, list[str]] = system_facts(soname).get("forwards", {})

    def ends_in(name: str) -> str | None:
        reached = [name]
        for current in reached:
            reached += [one for one in forwards.get(current, ()) if one not in reached]
        return next((one for one in reached[1:] if one in captured), None)

    for name in sorted(used - captured):
        if target := ends_in(name):
            part = stateful_part(soname, name)
            same_part = [one for one in used if stateful_part(soname, one) == part]
            if not all(map(ends_in, same_part)):
                return Fact("forwards", symbol=name), target
    return None


RULE = Rule("captured-library", 90, check, repair=Repair.HIDE_SYMBOLS, can_be_confirmed=True)
