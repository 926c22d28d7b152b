"""Imports whose names are computed."""

import pytest

from packaging_tool import audit
from tests.kit import GLOBAL, verdicts

PASS = '#include <stdio.h>\nextern "C" void on_import() { puts("my-pass"); }'
LOOP = """
def initialise():
    import importlib, itertools

    def load(name):
        try:
            importlib.import_module(f".{name}", __name__)
        except ModuleNotFoundError:
            return False
        return True

    for number in itertools.count():
        if not load(f"_site_initialize_{number}"):
            break

initialise()
"""


@pytest.mark.parametrize(("others", "is_loaded"), [([0], True), ([], False)])
def test_a_numbered_loop_ends_at_the_first_gap(site, others, is_loaded):
    site.package("p", LOOP)
    site.module("p/_site_initialize_1.so", PASS)
    for number in others:
        site.module(f"p/_site_initialize_{number}.so")
    assert ("my-pass" in site.python("import p").stdout) == is_loaded
    expected = set() if is_loaded else {("missing-registration", "error")}
    assert verdicts(audit([site.root], require=["my-pass"])) == expected


@pytest.mark.parametrize(("module", "severity"), [("_pass_a", "warning"), ("_other", "error")])
def test_a_fixed_prefix_says_what_may_be_loaded(site, module, severity):
    site.package("p", "import importlib, sys\nimportlib.import_module('p._pass_' + sys.argv[1])")
    site.module(f"p/{module}.so", PASS)
    assert verdicts(audit([site.root], require=["my-pass"])) == {("missing-registration", severity)}


def test_an_unknown_import_is_not_taken_for_one_of_a_plain_library(site):
    site.package("p", GLOBAL + "import importlib\nimportlib.import_module('p.' + sys.argv[1])")
    site.library("p/libplain.so")
    site.library("p/some-tool/libtool.so")
    assert not verdicts(audit([site.root]))


def test_a_package_in_which_all_code_reaches_the_loader_is_reported(site, monkeypatch):
    monkeypatch.setattr("packaging_tool.base.limits.PYTHON_PACKAGE_STEPS", 50)
    helpers = "".join(f"def f{n}(x):\n    ctypes.CDLL(x, ctypes.RTLD_GLOBAL)\n" for n in range(40))
    site.package("p", "import ctypes\n" + helpers)
    site.library("p/libplain.so")
    assert ("incomplete-analysis", "warning") in verdicts(audit([site.root]))
