"""Try an order on whole packages. A run that has crashed shows only what loaded until then."""

from collections.abc import Sequence

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Problem
from packaging_tool.auditing.judging import simulators
from packaging_tool.auditing.orders import works
from packaging_tool.base.errors import InputError
from packaging_tool.base.steps import Import, Step
from packaging_tool.inputs.environments import environments
from packaging_tool.inputs.reader import open_inputs


def works_when_installed(problem: Problem, order: Sequence[Step]) -> bool:
    """Whether an audit of the folders that the problem's files lie in agrees with the order."""
    sites = {file.source.import_root for file in problem.files}
    imports = [step for step in order if isinstance(step, Import)]
    if not imports or sites == {None}:
        return True
    try:
        with open_inputs(sorted(filter(None, sites))) as inputs:
            installations = simulators(environments(inputs))
            return all(works(each, Knowledge(), imports, is_all=True) for each in installations)
    except InputError:
        return False
