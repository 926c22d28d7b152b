"""What looks like a mix and is none, each beside the real thing."""

import pytest

from packaging_tool import audit
from tests.kit import GLOBAL, verdicts


def after_a_global(site, first, second):
    site.module("a/_m.so", first)
    site.package("a", GLOBAL + "from . import _m\nsys.setdlopenflags(os.RTLD_NOW)")
    site.module("b/_m.so", second)
    site.package("b", "from . import _m")
    return site.python("import a, b").returncode, verdicts(audit(site.wheels()), "error")


@pytest.mark.parametrize(("kind", "is_mixed"), [("static", False), ("", True)])
def test_only_exported_state_is_mixed(site, kind, is_mixed):
    first = "long table[1]; long *get() { return table; }"
    second = f"""static void nothing() {{}}
    {kind} void (*volatile table[64])() = {{nothing}};
    extern "C" void on_import() {{ table[0](); }}"""
    status, errors = after_a_global(site, first, second)
    assert bool(status) == bool(errors) == is_mixed


def test_an_operator_delete_that_only_forwards(site):
    source = """#include <cstddef>
    void operator delete(void *p, std::size_t) noexcept { ::operator delete(p); }
    extern "C" void on_import() { int *volatile p = new int; ::operator delete(p, sizeof(int)); }"""
    assert after_a_global(site, source + "int one;", source + "int other;") == (0, set())
