"""A module was built for a package's C API that the installed release no longer serves."""

from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import FailedLoad, failed_loads
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import AbiBreak
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.scenarios.abi_breaks import old_builds

RULE = Rule("outdated-abi", can_be_confirmed=True, is_about_a_name=True)


def check(context: Context) -> Iterator[Problem]:
    for load in failed_loads(context, Refusal.OLD_ABI):
        for change, _ in old_builds(load.failure.file):
            if change.distribution in load.failure.names:
                yield _beside_a_newer_release(load, change)
    environment = context.scenarios.environment
    for file in context.files:
        if file.role is not Role.MAIN or not file.source.wheel or file.source.fetched_for:
            continue
        for change, fails_at_import in old_builds(file):
            own = environment.distributions.get(file.distribution)
            if change.distribution in environment.distributions or not own:
                continue
            matters = fails_at_import or change.distribution in own.required_names
            if matters and not own.stays_below(change.distribution, change.first):
                yield _without_an_upper_bound(file, change)


def _advice(file: Binary, change: AbiBreak) -> str:
    name, first = change.distribution, change.first
    return f"require `{name}<{first}`, or rebuild {file.distribution} against `{name}>={first}`"


def _beside_a_newer_release(load: FailedLoad, change: AbiBreak) -> Problem:
    file, providers = load.failure.file, load.failure.others
    installed = load.context.scenarios.environment.distributions[change.distribution]
    what = (
        f"{file.release or file} was built for {change.distribution} before {change.first}, and "
        f"{installed.name} {installed.version} is installed"
    )
    problem = load.problem(
        RULE,
        what=what if load.failure.only_if else f"{what}: {change.message}",
        fix=_advice(file, change),
        files={file: f"was built for the C API before {change.first}"}
        | dict.fromkeys(providers, "has the new one"),
    )
    return replace(
        problem,
        harm=Harm.MISMATCHES,
        stop=None if load.failure.only_if else problem.stop,
        affected=providers,
        cause=(file.distribution, change.distribution),
        works_below={change.distribution: change.first},
    )


def _without_an_upper_bound(file: Binary, change: AbiBreak) -> Problem:
    name, first = change.distribution, change.first
    return Problem(
        rule=RULE,
        harm=Harm.RISKY,
        what=f"{file.release} was built for {name} before {first}, and its metadata lets an "
        f"installer choose {name} {first}, which does not serve it",
        fix=_advice(file, change),
        files={file: f"was built for the C API before {first}"},
        names=[name],
        cause=(file.distribution, name),
    )
