import pytest

from packaging_tool import Import, audit
from tests.kit import only

REGISTRATION = """
#include <cstdio>
__attribute__((visibility("hidden"))) int hidden_symbol = puts("graph-optimization");
int exported_symbol;
namespace flow { void addPass() {} }
char buffer[] = "writable-text";
"""


@pytest.mark.parametrize(
    "text",
    ["graph-optimization", "hidden_symbol", "exported_symbol", "flow::addPass", "writable-text"],
)
def test_a_registration_must_be_in_what_the_import_loads(site, text):
    site.module("pkg/_core.so")
    site.module("pkg/_lazy.so", REGISTRATION)
    site.package("pkg", "from . import api")
    site.write("pkg/api.py", "from . import _core\ndef later():\n    from . import _lazy")
    wheel = site.wheel("pkg")
    assert site.python("import pkg").stdout == ""
    finding = only(audit([wheel], require=[text]), "missing-registration")
    assert (finding.severity, finding.files) == ("error", ("pkg/_lazy.so",))
    assert not audit([wheel], require=[text], sequence=[Import("pkg._lazy")]).fails()

    site.write("pkg/api.py", "from . import _core, _lazy")
    assert site.python("import pkg").stdout == "graph-optimization\n"
    assert not audit([site.wheel("pkg")], require=[text]).fails()


def test_a_registration_that_is_nowhere(site):
    site.package("pkg")
    assert audit([site.wheel("pkg")], require=["absent"]).fails()
    site.module("pkg/_a.so")
    finding = only(audit([site.wheel("pkg")], require=["absent"]), "missing-registration")
    assert "none of the inputs" in finding.message
