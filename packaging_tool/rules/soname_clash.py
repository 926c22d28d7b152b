"""Different libraries answer to one name, so the second never loads."""

from collections.abc import Iterator

from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import FailedLoad
from packaging_tool.analysis.problem import Harm, Problem, Reach, Repair, Rule, Stop
from packaging_tool.analysis.routes import Hop
from packaging_tool.base.file_names import library_stem
from packaging_tool.base.wording import some, some_symbols
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.system import is_system_library
from packaging_tool.model.loader.objects import LoadedObject, Refusal, Shadowed
from packaging_tool.model.scenarios.scenario import Refused, Scenario

RULE = Rule("soname-clash", repair=Repair.RENAME_LIBRARY, can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    yield from _system_names(context)
    scenarios = dict.fromkeys([*context.scenarios.all, *_after_namesakes(context)])
    seen = set()
    for scenario in sorted(scenarios, key=lambda scenario: scenario.rank):
        for loaded in scenario.fresh:
            for shadowed in loaded.needs.shadowed:
                if (loaded.bindings, shadowed) not in seen:
                    seen.add((loaded.bindings, shadowed))
                    if problem := _judge(context, scenario, loaded, shadowed):
                        yield problem


def _after_namesakes(context: Context) -> Iterator[Scenario]:
    """Orders in which a file finds another library already loaded under the name that it needs."""
    namesakes = {name: dict.fromkeys(files) for name, files in context.namesakes.items()}
    users: dict[tuple[str, Binary], dict[Binary, None]] = {}
    for _, loaded in context.loads:
        shadowed = {shadowed.name: shadowed.wanted for shadowed in loaded.needs.shadowed}
        for name, need in (loaded.needs.found | shadowed).items():
            namesakes.setdefault(name, {})[need] = None
            if need.elf.contents:
                users.setdefault((name, need), {})[loaded.file] = None
    for (name, wanted), its_users in users.items():
        for used in (file for file in namesakes[name] if _differ(context, file, wanted)):
            real = _with_contents(context, used, wanted)
            harmed = [user for user in its_users if _may_be_harmed(user, name, real, wanted)]
            for user in harmed:
                yield from context.scenarios.together(used, user)
            # The others all get the same verdict, so one that surely meets `used` is enough.
            others = (user for user in its_users if user not in harmed)
            for scenario in (
                way for user in others for way in context.scenarios.together(used, user)
            ):
                yield scenario
                if not scenario.uncertainty and scenario.process.named(name) is used:
                    break


def _differ(context: Context, used: Binary, wanted: Binary) -> bool:
    if (
        used is wanted
        or not wanted.elf.contents
        or not _with_contents(context, used, wanted).elf.contents
    ):
        return False
    is_one_link = context.knowledge.identical(_with_contents(context, used, wanted).elf, wanted.elf)
    return not is_one_link or used.elf.needed != wanted.elf.needed


def _with_contents(context: Context, used: Binary, wanted: Binary) -> Binary:
    """The real file behind `used`. That of a system's library is known only for a folder."""
    if used.elf.contents or not wanted.path:
        return used
    return context.scenarios.search.in_the_system(used.elf.soname, wanted) or used


def _may_be_harmed(user: Binary, name: str, used: Binary, wanted: Binary) -> bool:
    """Whether the user would miss something in `used`, or calls a library that it replaces."""
    imports = common(user.symbols.imports, wanted.symbols.exports)
    lacks = imports != common(imports, used.symbols.exports)
    lacks |= not user.elf.needed_versions.get(name, set()) <= used.elf.defined_versions
    others = set(wanted.elf.needed) - set(used.elf.needed)
    return lacks or not others.isdisjoint(user.elf.needed)


def _system_names(context: Context) -> Iterator[Problem]:
    for file in context.files:
        name = file.elf.soname
        if (
            file.source.wheel
            and file.role is Role.MAIN
            and is_system_library(name, context.uses_musl)
        ):
            yield Problem(
                rule=RULE,
                harm=Harm.RISKY,
                what=f"the wheel ships {name} under the system's SONAME: whichever copy loads "
                "first serves the whole process",
                fix="rely on the system's copy, or give the library a SONAME of its own",
                files={file: f"SONAME {name}"},
                cause=(name, file.distribution),
                names=[name],
            )


def _judge(
    context: Context, scenario: Scenario, loaded: LoadedObject, shadowed: Shadowed
) -> Problem | None:
    name, used, wanted = shadowed
    if not _differ(context, used, wanted):
        return None
    real = _with_contents(context, used, wanted)
    refused = _refused(scenario, loaded, used, wanted)
    failure = refused.failure if refused else None
    caught = FailedLoad(context, scenario, refused) if refused and refused.is_caught else None
    versions, symbols = list[str](), list[str]()
    if failure and failure.refusal is Refusal.VERSION:
        versions += failure.names
    elif failure:
        symbols += sorted(common(failure.names, wanted.symbols.exports))
    harm, steps = Harm.MIXES_BUILDS, scenario.told(used, wanted, loaded.file)
    if versions:
        what = f"version {some(versions)} is not found in the {name} that loaded first"
    elif symbols:
        what = f"undefined symbol {some_symbols(symbols)}, as another {name} loaded first"
    elif halves := _two_halves(context, scenario, loaded, used, wanted):
        own, other = halves
        what = f"in {steps}, objects made by {own} reach {other}, through another wheel's {name}"
    elif outside := _needs_the_machines_copy(scenario, loaded, used, wanted):
        harm = Harm.RISKY
        what = (
            f"in {steps}, another wheel's {name} uses {outside[1]}, while its caller uses "
            f"{outside[0]}: objects of one build may reach the other"
        )
    elif context.knowledge.identical(real.elf, wanted.elf):
        return None
    else:
        is_stable = Role.SYSTEM in (used.role, wanted.role) or _is_stable(context, wanted)
        harm = Harm.HARMLESS if is_stable else Harm.RISKY
        what = f"in {steps}, a different {name} stands in for the bundled one"
    return Problem(
        rule=RULE,
        harm=Harm.STOPS if refused else harm,
        what=what,
        stop=Stop() if refused else None,
        reach=caught.reach if caught else Reach.IMPORT,
        only_if=list(caught.doubts) if caught else [],
        fix=_advice(used, wanted),
        files={
            used: f"answers to {name} first, {scenario.how_loaded(used)}",
            wanted: "is never loaded",
            loaded.file: f"needs {name}",
        },
        affected=[loaded.file],
        cause=(name, frozenset((used.distribution, wanted.distribution))),
        names=versions or symbols or [name],
        scenario=scenario,
        hops=[Hop(loaded.file, name, used)],
        failure=failure,
    )


def _advice(used: Binary, wanted: Binary) -> str:
    if used.role is Role.SYSTEM:
        return f"load the newer one first: `LD_PRELOAD={wanted.path or wanted}`"
    return (
        f"give {wanted if can_change(wanted) else used} a SONAME of its own, and link its users "
        "against that; `packaging-tool fix` does so to a built wheel"
    )


def _refused(
    scenario: Scenario, loaded: LoadedObject, used: Binary, wanted: Binary
) -> Refused | None:
    """How the load fails for want of something that only `wanted` has."""
    for refused in scenario.refused:
        failure = refused.failure
        if (
            failure.refusal is Refusal.VERSION
            and refused.loaded is loaded
            and used in failure.others
        ):
            return refused
        is_of_this_load = failure.refusal is Refusal.SYMBOL and refused.loaded.root is loaded.root
        if is_of_this_load and common(failure.names, wanted.symbols.exports):
            return refused
    return None


def _is_stable(context: Context, file: Binary) -> bool:
    """Whether the file is mostly a library whose builds can stand in for each other."""
    exports = file.symbols.exports
    stable = (library for library in context.knowledge.libraries_in(file) if library.stable_abi)
    return any(2 * len(list(filter(library.owns, exports))) > len(exports) for library in stable)


def _needs_the_machines_copy(
    scenario: Scenario, loaded: LoadedObject, used: Binary, wanted: Binary
) -> tuple[str, str] | None:
    """The names of a library that the user and the helper need, if one is not in its wheel."""
    theirs = {library_stem(name): name for name in used.elf.needed if name not in wanted.elf.needed}
    found = loaded.needs.found | scenario.process.objects[used].needs.found
    for name in set(wanted.elf.needed).intersection(loaded.file.elf.needed):
        other = theirs.get(library_stem(name))
        if other and not all(need in found and found[need].is_given for need in (name, other)):
            return name, other
    return None


def _two_halves(
    context: Context, scenario: Scenario, loaded: LoadedObject, used: Binary, wanted: Binary
) -> tuple[Binary, Binary] | None:
    """The user calls its own build of a library, and the helper that it got calls another."""
    theirs = {
        library_stem(name): need
        for name, need in scenario.process.objects[used].needs.found.items()
        if name not in wanted.elf.needed
    }
    for name, own in loaded.needs.found.items():
        other = theirs.get(library_stem(name))
        is_used = name in wanted.elf.needed and own in loaded.bindings.foreign
        if other and other is not own and is_used and not _is_stable(context, own):
            return own, other
    return None
