"""Different libraries answer to one name, so the second never loads."""

import itertools
from collections.abc import Iterator

from ..elf.hashed import common
from ..elf.symbols import WEAK
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, Role, without_hashes
from ..libraries.routes import Hop
from ..libraries.system import is_system_library
from ..loader.process import LoadedObject, Shadowed
from ..scenarios.scenario import Scenario
from .advice import can_change
from .clash import Clash, Repair, Rule
from .context import Context

_MOST_USERS = 3  # of one library, that are tried after each of its namesakes
_MOST_NAMESAKES = 6


def check(context: Context) -> Iterator[Clash]:
    yield from _system_names(context)
    scenarios = dict.fromkeys([*context.scenarios.all, *_after_namesakes(context)])
    seen = set()
    for scenario in sorted(scenarios, key=lambda one: one.sort_key):
        for loaded in scenario.fresh:
            for shadowed in loaded.needs.shadowed:
                if (loaded.bindings, shadowed) not in seen:
                    seen.add((loaded.bindings, shadowed))
                    if clash := _judge(context, scenario, loaded, shadowed):
                        yield clash


def _after_namesakes(context: Context) -> Iterator[Scenario]:
    """Orders in which a file finds another library already loaded under the name that it needs."""
    namesakes = {name: dict.fromkeys(files) for name, files in context.namesakes.items()}
    users: dict[tuple[str, Binary], dict[Binary, None]] = {}
    for _, loaded in context.loads:
        shadowed = {one.name: one.wanted for one in loaded.needs.shadowed}
        for name, need in (loaded.needs.found | shadowed).items():
            namesakes.setdefault(name, {})[need] = None
            if need.elf.contents:
                users.setdefault((name, need), {})[loaded.file] = None
    for (name, wanted), its_users in users.items():
        others = (one for one in namesakes[name] if _differ(context, one, wanted))
        for used in itertools.islice(others, _MOST_NAMESAKES):
            real = _with_contents(context, used, wanted)
            ranked = sorted(its_users, key=lambda user: _likely_harm(user, name, real, wanted))
            for user in ranked[:_MOST_USERS]:
                yield from itertools.islice(context.scenarios.together(used, user), _MOST_USERS)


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
    """For a folder, the system's library is the one on this machine. For a wheel it is unknown."""
    if used.elf.contents or not wanted.path:
        return used
    return context.scenarios.search.on_this_machine(used.elf.soname, wanted) or used


def _likely_harm(user: Binary, name: str, used: Binary, wanted: Binary) -> tuple[bool, bool]:
    """Sorts first the users that would miss something, and then those that use both halves."""
    imports = common(user.symbols.imports, wanted.symbols.exports)
    lacks = imports != common(imports, used.symbols.exports)
    lacks |= not user.elf.needed_versions.get(name, set()) <= used.elf.defined_versions
    others = set(wanted.elf.needed) - set(used.elf.needed)
    return not lacks, others.isdisjoint(user.elf.needed)


def _system_names(context: Context) -> Iterator[Clash]:
    for file in context.files:
        name = file.elf.soname
        if (
            file.source.wheel
            and file.role is Role.MAIN
            and is_system_library(name, context.uses_musl)
        ):
            yield Clash(
                Severity.WARNING,
                Fact("system-name", name=name),
                Fact("use-the-shared-one"),
                {file: Fact("is-named", name=name)},
                (name, file.distribution),
                [name],
            )


def _judge(
    context: Context, scenario: Scenario, loaded: LoadedObject, shadowed: Shadowed
) -> Clash | None:
    name, used, wanted = shadowed
    if not _differ(context, used, wanted):
        return None
    real = _with_contents(context, used, wanted)
    versions = missing_versions(context, loaded.file, name, real)
    symbols = [] if versions else _missing_symbols(scenario, loaded, wanted)
    severity, details = Severity.ERROR, {"scenario": scenario, "name": name}
    if versions:
        headline = Fact("version-not-found", names=versions, **details)
    elif symbols:
        headline = Fact("symbol-not-found", names=symbols, **details)
    elif halves := _two_halves(context, scenario, loaded, used, wanted):
        headline = Fact("two-halves", own=halves[0], other=halves[1], **details)
    elif context.knowledge.identical(real.elf, wanted.elf):
        return None
    else:
        is_stable = Role.SYSTEM in (used.role, wanted.role) or _is_stable(context, wanted)
        severity = Severity.NOTE if is_stable else Severity.WARNING
        headline = Fact("stands-in", **details)
    files = {
        used: Fact("answers-first", name=name, how=scenario.how_loaded(used)),
        wanted: Fact("never-loaded"),
        loaded.file: Fact("needs", name=name),
    }
    if used.role is Role.SYSTEM:
        fix = Fact("preload", wanted=wanted)
    else:
        fix = Fact("rename", file=wanted if can_change(wanted) else used)
    cause = name, frozenset((used.distribution, wanted.distribution))
    hops = [Hop(loaded.file, name, used)]
    return Clash(
        severity, headline, fix, files, cause, versions or symbols or [name], None, scenario, hops
    )


def missing_versions(context: Context, user: Binary, name: str, provider: Binary) -> list[str]:
    """glibc checks them only against a library that has any, and musl never does."""
    if context.uses_musl or not provider.elf.defined_versions:
        return []
    return sorted(user.elf.needed_versions.get(name, set()) - provider.elf.defined_versions)


def _missing_symbols(scenario: Scenario, loaded: LoadedObject, wanted: Binary) -> list[str]:
    return sorted(
        symbol
        for other in scenario.fresh
        if other.root is loaded.root
        for symbol in common(other.bindings.unresolved, wanted.symbols.exports)
        if other.file.symbols.reference(symbol).binding != WEAK
    )


def _is_stable(context: Context, file: Binary) -> bool:
    """Whether the file is mostly a library whose builds can stand in for each other."""
    exports = file.symbols.exports
    stable = (one for one in context.knowledge.libraries_in(file) if one.stable_abi)
    return any(2 * len(list(filter(one.owns, exports))) > len(exports) for one in stable)


def _two_halves(
    context: Context, scenario: Scenario, loaded: LoadedObject, used: Binary, wanted: Binary
) -> tuple[Binary, Binary] | None:
    """The user calls its own build of a library, and the helper that it got calls another."""
    theirs = {
        _family(name): need
        for name, need in scenario.process.objects[used].needs.found.items()
        if name not in wanted.elf.needed
    }
    for name, own in loaded.needs.found.items():
        other = theirs.get(_family(name))
        is_used = name in wanted.elf.needed and own in loaded.bindings.foreign
        if other and other is not own and is_used and not _is_stable(context, own):
            return own, other
    return None


def _family(name: str) -> str:
    return without_hashes(name).partition(".so")[0]


RULE = Rule("soname-clash", 80, check, repair=Repair.RENAME_LIBRARY, can_be_confirmed=True)
