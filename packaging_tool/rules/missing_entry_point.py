"""Python imports a file that does not export its `PyInit_` function."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_loads
from packaging_tool.analysis.problem import Problem, Rule
from packaging_tool.base.wording import some
from packaging_tool.model.loader.objects import Refusal

RULE = Rule("missing-entry-point", can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    for load in failed_loads(context, Refusal.ENTRY_POINT):
        file, (name,) = load.failure.file, load.failure.names
        if others := sorted(file.symbols.exports.matching("PyInit_")):
            evidence = f"exports {some(others)} instead"
            fix = f"give the module in the source the file's name, {file.module_name}"
        else:
            evidence = "exports no entry point"
            fix = f"define {name} with `PyMODINIT_FUNC`, and keep it global in any version script"
        what = f"{load.failure.message} ({name})"
        yield load.problem(RULE, what=what, fix=fix, files={file: evidence})
