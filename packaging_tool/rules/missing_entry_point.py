"""Python imports a file that does not export its `PyInit_` function."""

from collections.abc import Iterator

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_load, failed_loads
from packaging_tool.base.wording import some
from packaging_tool.model.loader.objects import Refusal


def check(context: Context) -> Iterator[Clash]:
    for scenario, refused in failed_loads(context, Refusal.ENTRY_POINT):
        file, (name,) = refused.failure.file, refused.failure.names
        if others := sorted(file.symbols.exports.matching("PyInit_")):
            evidence = f"exports {some(others)} instead"
            fix = f"give the module in the source the file's name, {file.module_name}"
        else:
            evidence = "exports no entry point"
            fix = f"define {name} with `PyMODINIT_FUNC`, and keep it global in any version script"
        problem = f"{refused.failure.message} ({name})"
        yield failed_load(
            context, scenario, refused, problem=problem, fix=fix, files={file: evidence}
        )


RULE = Rule("missing-entry-point", check, can_be_confirmed=True)
