"""Initial-exec TLS does not fit into the room that the loader keeps for it."""

from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_loads
from packaging_tool.analysis.problem import Problem, Rule
from packaging_tool.base.wording import some
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.loader.static_tls import SURPLUS

RULE = Rule("static-tls", can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    for load in failed_loads(context, Refusal.STATIC_TLS):
        failure = load.failure
        file = failure.file
        others = sorted(failure.others, key=lambda other: -_size(other))
        what = f"{file}: {failure.message}"
        if others:
            what += f"; {some(others)} took {sum(map(_size, others)):,} of the {SURPLUS:,} bytes"
        alignment = file.elf.tls.alignment if file.elf.tls else 1
        files = {file: f"needs {_size(file):,} bytes, aligned to {alignment}"}
        files |= {other: f"has taken {_size(other):,} bytes" for other in others}
        largest = max(filter(can_change, files), key=_size, default=file)
        fix = (
            f"compile {largest} with `-ftls-model=global-dynamic`, and without the initial-exec "
            f"attribute; until then, start Python with `LD_PRELOAD={largest.path or largest}`"
        )
        problem = load.problem(RULE, what=what, fix=fix, files=files)
        yield replace(problem, cause=frozenset(files))


def _size(file: Binary) -> int:
    return file.elf.tls.memory_size if file.elf.tls else 0
