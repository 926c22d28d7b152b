"""Initial-exec TLS does not fit into the room that the loader keeps for it."""

from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_load, failed_loads
from packaging_tool.base.wording import some
from packaging_tool.inputs.model import Binary
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.loader.static_tls import SURPLUS


def check(context: Context) -> Iterator[Clash]:
    for scenario, refused in failed_loads(context, Refusal.STATIC_TLS):
        failure = refused.failure
        file = failure.file
        others = sorted(failure.others, key=lambda other: -_size(other))
        problem = f"{file}: {failure.message}"
        if others:
            problem += f"; {some(others)} took {sum(map(_size, others)):,} of the {SURPLUS:,} bytes"
        assert file.elf.tls
        files = {file: f"needs {_size(file):,} bytes, aligned to {file.elf.tls.alignment}"}
        files |= {other: f"has taken {_size(other):,} bytes" for other in others}
        largest = max(filter(can_change, files), key=_size, default=file)
        fix = (
            f"compile {largest} with `-ftls-model=global-dynamic`, and without the initial-exec "
            f"attribute; until then, start Python with `LD_PRELOAD={largest.path or largest}`"
        )
        clash = failed_load(context, scenario, refused, problem=problem, fix=fix, files=files)
        yield replace(clash, cause=frozenset(files))


def _size(file: Binary) -> int:
    return file.elf.tls.memory_size if file.elf.tls else 0


RULE = Rule("static-tls", check, can_be_confirmed=True)
