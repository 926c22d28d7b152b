"""An extension module that one wheel lacks, and its siblings or the last release have."""

import os
import re
from collections.abc import Iterator

from packaging_tool.analysis.problem import Harm, Problem
from packaging_tool.base.file_names import module_file
from packaging_tool.inputs.model import Input

from . import changed_interface, missing_module

_FIX = "look in that wheel's build log for a compile that failed and was passed over"


def modules_of(wheel: Input) -> set[str]:
    files = [*(file for file in wheel.binaries if file.entry_points), *wheel.rejects]
    return {module.key for file in files if (module := module_file(file.location))}


def beside_its_siblings(wheel: Input, key: str, sibling: Input) -> Iterator[Problem]:
    if _is_still_wanted(wheel, key):
        name = key.replace("/", ".")
        yield Problem(
            rule=missing_module.RULE,
            harm=Harm.RISKY,
            what=f"a wheel of {wheel.distribution} lacks the extension module '{name}', which "
            f"{os.path.basename(sibling.label)} has",
            fix=_FIX,
            names=[name],
            cause=(wheel.distribution, key),
            inputs=[wheel.label],
        )


def since_the_last_release(old: Input, new: Input) -> Iterator[Problem]:
    for key in sorted(modules_of(old) - modules_of(new)):
        name, is_wanted = key.replace("/", "."), _is_still_wanted(new, key)
        yield Problem(
            rule=changed_interface.RULE,
            harm=Harm.RISKY if is_wanted else Harm.HARMLESS,
            what=f"the extension module '{name}' of {old.distribution} {old.version} is gone",
            fix=_FIX if is_wanted else "none needed if it was removed or renamed on purpose",
            names=[name],
            cause=(new.distribution, key),
            inputs=[new.label],
        )


def _is_still_wanted(wheel: Input, key: str) -> bool:
    """Whether the wheel's Python names it, or is the source that it was compiled from."""
    word = re.compile(rb"\b%b\b" % re.escape(key.rpartition("/")[2].encode()))
    texts = (source.read() for source in wheel.sources.values())
    return f"{key}.py" in wheel.sources or not wheel.sources or any(map(word.search, texts))
