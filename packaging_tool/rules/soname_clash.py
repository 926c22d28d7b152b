"""Different libraries answer to one name, so the second never loads."""

from collections.abc import Iterator

from ..elf.names import demangled
from ..elf.symbols import WEAK
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.routes import Hop
from ..loader.process import Link, Shadowed
from ..loader.scenario import Scenario
from ..loader.system import is_system_library
from .clash import Clash, Context
from .wording import running, some

_RENAME = "give the library a name of its own, as `auditwheel repair` does for what it bundles"


def check(context: Context) -> Iterator[Clash]:
    yield from _system_names(context)
    namesakes = {name: dict.fromkeys(files) for name, files in context.namesakes.items()}
    users: dict[tuple[str, Binary], dict[Binary, None]] = {}
    links = (link for scenario in context.scenarios for link in scenario.fresh)
    for user, need in dict.fromkeys((link.file, need) for link in links for need in link.needs):
        for name in dict.fromkeys((need.elf.soname, need.file_name)):
            if name in user.elf.needed and need.is_given:
                namesakes.setdefault(name, {})[need] = None
                users.setdefault((name, need), {})[user] = None
    scenarios = dict.fromkeys(context.scenarios)
    for (name, wanted), its_users in users.items():
        for used in namesakes[name]:
            if used is not wanted and not context.knowledge.identical(used.elf, wanted.elf):
                for user in its_users:
                    scenarios |= dict.fromkeys(context.model.together(used, user))
    seen = set()
    for scenario in sorted(scenarios, key=lambda one: one.effort):
        for link in scenario.fresh:
            for shadowed in link.shadowed:
                is_known = shadowed.used.elf.contents and shadowed.wanted.elf.contents
                if is_known and (link.bindings, shadowed) not in seen:
                    seen.add((link.bindings, shadowed))
                    if not context.knowledge.identical(shadowed.used.elf, shadowed.wanted.elf):
                        yield _clash(context, scenario, link, shadowed)


def _system_names(context: Context) -> Iterator[Clash]:
    musl = context.model.environment.uses_musl
    for file in context.files:
        if (
            file.source.wheel
            and file.role is Role.MAIN
            and is_system_library(file.elf.soname, musl)
        ):
            yield Clash(
                Severity.WARNING,
                f"the wheel ships {file.elf.soname} under the system's SONAME: whichever copy "
                "loads first serves the whole process",
                f"rely on the system's copy, or {_RENAME}",
                {file: f"SONAME {file.elf.soname}"},
                file.distribution,
                [file.elf.soname],
            )


def _clash(context: Context, scenario: Scenario, link: Link, shadowed: Shadowed) -> Clash:
    name, used, wanted = shadowed
    versions = link.file.elf.needed_versions.get(name, set()) - used.elf.defined_versions
    checks_versions = used.elf.defined_versions and not context.model.environment.uses_musl
    missing = sorted(versions) if checks_versions else []
    problem = f"version {some(missing)} is not found" if missing else ""
    if not missing:
        missing = sorted(
            symbol
            for other in scenario.fresh
            if other.root is link.root
            for symbol in other.bindings.unresolved
            if symbol in wanted.symbols.exports
            and other.file.symbols.reference(symbol).binding != WEAK
        )
        problem = (
            f"undefined symbol {some([demangled(missing[0]), *missing[1:]])}" if missing else ""
        )
    files = {
        used: f"answers to {name} first, {scenario.how_loaded(used)}",
        wanted: "is never loaded",
        link.file: f"needs {name}",
    }
    if missing:
        severity, message = Severity.ERROR, f"{running(scenario)} fails: {problem}"
    else:
        severity = Severity.WARNING
        message = f"in {running(scenario)}, a different {name} stands in for the bundled one"
    hops = [Hop(link.file, name, used)]
    cause = frozenset((used.distribution, wanted.distribution))
    return Clash(severity, message, _RENAME, files, cause, missing or [name], None, scenario, hops)
