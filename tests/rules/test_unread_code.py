"""Where start-up code cannot be read, as on most machines, the bindings alone must do."""

import pytest

from packaging_tool import audit
from packaging_tool.analysis import knowledge
from tests.kit import GLOBAL, OPTION, USES_OPTIONS, static_llvm, verdicts

BOUND_CALLS = "-Wl,-Bsymbolic-functions"


@pytest.mark.parametrize(
    ("first", "second", "flags", "aborts"),
    [
        ("core", "core", [], True),
        ("core", "support", [], False),
        ("support", "support", [], False),
        ("support", "support", [BOUND_CALLS], True),
    ],
)
def test_two_copies_are_judged_by_their_parts(site, monkeypatch, first, second, flags, aborts):
    monkeypatch.setattr(knowledge, "can_read_code", lambda elf: False)
    version = 14 if flags else 19  # whose table is a variable, which -Bsymbolic-functions shares
    site.module("pkg/_a.so", OPTION % "a" + USES_OPTIONS, *static_llvm(first, version))
    site.module("pkg/_b.so", OPTION % "b" + USES_OPTIONS, *static_llvm(second, version), *flags)
    site.package("pkg", GLOBAL + "from . import _a, _b")
    assert ("registered more than once" in site.python("import pkg").stderr) == aborts
    assert (("registered-twice", "error") in verdicts(audit([site.wheel("pkg")]))) == aborts
