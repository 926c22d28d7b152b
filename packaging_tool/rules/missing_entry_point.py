"""Python imports a file that does not export its `PyInit_` function."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_loads
from packaging_tool.analysis.problem import Harm, Problem, Reach, Rule
from packaging_tool.base.file_names import has_a_python_suffix
from packaging_tool.base.wording import some
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.loader.objects import Refusal

RULE = Rule("missing-entry-point", can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    imported, reported = set(), set()
    for load in failed_loads(context, Refusal.ENTRY_POINT):
        file, (name,) = load.failure.file, load.failure.names
        imported.add(file)
        is_in_doubt = load.reach is Reach.CAUGHT or load.scenario.uncertainty or any(load.doubts)
        if is_in_doubt and _is_another_module(file) and not load.scenario.is_recorded:
            continue  # no handler or condition makes up for that, so it is reported below
        reported.add(file)
        what = f"{load.failure.message} ({name})"
        yield load.problem(RULE, what=what, fix=_advice(file, name), files={file: _evidence(file)})
    if context.scenarios.is_recorded or not context.scenarios.environment.is_promised:
        return
    for file in filter(_is_another_module, context.scenarios.environment.binaries):
        if file not in reported and (file in imported or _is_quoted(context, file)):
            name = f"PyInit_{file.module_name}"
            yield Problem(
                rule=RULE,
                harm=Harm.STOPS,
                what=f"its package asks for {file}, which no Python can import: it lacks {name}",
                fix=_advice(file, name),
                files={file: _evidence(file)},
                names=[name],
                cause=file,
            )


def _is_another_module(file: Binary) -> bool:
    """Whether it is named as one module, and was compiled as another."""
    if file.role is not Role.MAIN or file.entry_points or not has_a_python_suffix(file.name):
        return False
    return any(file.symbols.exports.matching("PyInit_"))


def _is_quoted(context: Context, file: Binary) -> bool:
    """Whether its package has the module's whole name in a string, as for `importlib`."""
    plan, key = context.scenarios.plan, file.location.partition(".")[0]
    importers = context.knowledge.importers(plan)
    modules = filter(plan.index.sources.__contains__, importers.modules.get(file.distribution, ()))
    quoted = (mention for module in modules for mention in plan.mentions.quoted_in(module))
    return any(mention.key == key for mention in quoted)


def _evidence(file: Binary) -> str:
    others = sorted(file.symbols.exports.matching("PyInit_"))
    return f"exports {some(others)} instead" if others else "exports no entry point"


def _advice(file: Binary, name: str) -> str:
    if any(file.symbols.exports.matching("PyInit_")):
        return f"give the module in the source the file's name, {file.module_name}"
    return f"define {name} with `PyMODINIT_FUNC`, and keep it global in any version script"
