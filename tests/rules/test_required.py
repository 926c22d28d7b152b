import pytest

from packaging_tool import Import, Severity, audit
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


@pytest.mark.parametrize("text", ["flow::add", "low::addPass", "other::addPass", "flow::unlinked"])
def test_a_name_that_is_only_alike_or_only_wanted_is_not_there(site, text):
    wanted = "namespace flow { __attribute__((weak)) void unlinked(); } auto kept = flow::unlinked;"
    site.module("pkg/_core.so", REGISTRATION + wanted)
    site.importing("pkg", "_core")
    finding = only(audit([site.wheel("pkg")], require=[text]), "missing-registration")
    assert (finding.severity, finding.files) == ("error", ())


def test_a_hidden_function_is_found_by_its_name_with_or_without_parameters(site):
    site.module("pkg/_core.so", REGISTRATION, "-fvisibility=hidden")
    site.importing("pkg", "_core")
    assert not audit([site.wheel("pkg")], require=["flow::addPass", "flow::addPass()"]).fails()


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("name", ["fuse", "hoist-x", "strip-names", "graph-optimization"])
def test_a_name_that_the_code_builds_from_numbers(site, compiler, name):
    source = f"""#include <set>
        #include <string>
        static std::set<std::string> names;
        static bool added = names.insert("{name}").second;
        extern "C" int has(const char *name) {{ return names.count(name); }}"""
    site.module("pkg/_m.so", source, compiler=compiler)
    site.importing("pkg")
    for text, is_there in (name, 1), (f"{name[:-1]}z", 0):
        real = site.python(f"import ctypes; exit(ctypes.CDLL('pkg/_m.so').has(b'{text}'))")
        assert real.returncode == is_there
        assert audit([site.root], require=[text]).fails(Severity.WARNING) != is_there
