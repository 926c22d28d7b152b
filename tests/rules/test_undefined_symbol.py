"""Symbols and versions that nothing provides: when that is sure, and who should provide them."""

import platform

import pytest

from packaging_tool import Import, audit
from tests.index import with_requirements
from tests.kit import only, verdicts

DEFINES, USES = "int f() { return 0; }", "int f(); static int x = f();"


def test_a_provider_that_another_package_makes_global(site):
    site.module("base/_m.so", DEFINES)
    site.importing("base", is_global=True)
    site.module("p/_m.so", USES)
    site.package("p")
    assert site.python("import base, p._m").returncode == 0
    assert not verdicts(audit(site.wheels()))
    assert "undefined symbol" in site.python("import p._m, base").stderr
    assert audit(site.wheels(), sequence=[Import("p._m"), Import("base")]).fails()


def test_a_package_that_imports_its_provider_too_late(site):
    site.module("base/_m.so", DEFINES)
    site.importing("base", is_global=True)
    site.module("p/_m.so", USES)
    site.package("p", "from . import _m\nimport base")
    assert "undefined symbol" in site.python("import p").stderr
    assert ("undefined-symbol", "error") in verdicts(audit(site.wheels()))


@pytest.mark.parametrize("requires", [[], ["base"]])
def test_a_package_that_was_not_passed_may_provide_it(site, requires):
    site.module("base/_m.so", DEFINES)
    site.importing("base", is_global=True)
    site.module("p/_m.so", USES)
    site.package("p", "import base\nfrom . import _m")
    assert site.python("import p").returncode == 0
    finding = only(audit([with_requirements(site.wheel("p"), requires)]), "undefined-symbol")
    assert (finding.severity, "--with-dependencies" in finding.fix) == ("note", bool(requires))


def test_a_symbol_that_some_pythons_bring_is_a_warning(site):
    site.module("p/_m.so", 'extern "C" char *zlibVersion(); static char *x = zlibVersion();')
    site.importing("p")
    assert site.python("import p", LD_PRELOAD="libz.so.1").returncode == 0
    assert verdicts(audit(site.wheels())) == {("undefined-symbol", "warning")}


@pytest.mark.parametrize(("name", "is_sure"), [("own", True), ("_ZNSt6futureC1Ev", False)])
def test_a_newer_system_library_may_have_a_symbol_of_its_own_kind(site, name, is_sure):
    source = f'extern "C" void {name}(); void (*kept)() = {name};'
    site.module("p/_m.so", source, "-Wl,--no-as-needed", "-lstdc++")
    site.importing("p")
    assert "undefined symbol" in site.python("import p").stderr
    assert audit(site.wheels()).fails() == is_sure


@pytest.mark.parametrize(("user", "aborts"), [(USES, True), ("", False)])
def test_a_dependency_that_lost_its_version_table(site, user, aborts):
    both = DEFINES + "int g() { return 0; }"
    site.library("p/libdep.so", both, site.script("V1 { *; };"), "-nostdlib")
    weak = "__attribute__((weak)) int g(); static auto *volatile kept = g;"
    site.module("p/_m.so", user + weak, needs=["p/libdep.so"])
    site.library("p/libdep.so", DEFINES, "-nostdlib")
    site.importing("p")
    real, report = site.python("import p"), audit(site.wheels())
    is_older = tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 41)
    assert ("check_match" in real.stderr) == (aborts and is_older)
    assert report.fails() == aborts
    assert not aborts or "aborts before glibc 2.41" in only(report, "undefined-symbol").message


def test_the_advice_names_the_one_dependency_that_lacks_it(site):
    site.library("p/liba.so", "int a() { return 0; }", site.script("A { *; };"))
    site.library("p/libb.so", DEFINES, site.script("B { *; };"))
    site.library("p/libc2.so", "int c() { return 0; }", site.script("C { *; };"))
    source = USES + "int a(), c(); static int y = a() + c();"
    site.module("p/_m.so", source, needs=["p/liba.so", "p/libb.so", "p/libc2.so"])
    site.library("p/libb.so", "int other;", site.script("B { *; };"))
    site.importing("p")
    assert "undefined symbol" in site.python("import p").stderr
    assert only(audit(site.wheels()), "undefined-symbol").files == ("p/_m.so", "p/libb.so")


def test_a_damaged_dependency_is_not_also_blamed_for_its_symbols(site):
    site.library("p/libdep.so", DEFINES)
    site.module("p/_m.so", USES, needs=["p/libdep.so"])
    site.write("p/libdep.so", "libdep.so.1")
    site.importing("p")
    assert "too short" in site.python("import p").stderr
    assert verdicts(audit(site.wheels()), "note") == {("unloadable-file", "error")}


def test_modules_with_unrelated_faults_have_a_finding_each(site):
    site.module("p/_a.so", USES)
    site.module("p/_b.so", USES.replace("f()", "g()"))
    assert all(site.python(f"import p._{name}").returncode for name in "ab")
    assert [finding.files for finding in audit(site.wheels()).findings] == [
        ("p/_a.so",),
        ("p/_b.so",),
    ]


@pytest.mark.parametrize("first", ["import base", "import between", "from . import loader"])
def test_a_package_that_imports_its_provider_in_time(site, first):
    site.module("base/_m.so", DEFINES)
    site.importing("base", is_global=True)
    site.package("between", "import base")
    site.module("p/_m.so", USES)
    site.write("p/loader.py", "import base")
    site.package("p", f"{first}\nfrom . import _m")
    assert site.python("import p").returncode == 0
    assert not verdicts(audit(site.wheels()))


def test_a_missing_version_is_named_as_the_loader_names_it(site):
    site.library("p/libdep.so", DEFINES, site.script("V2 { *; };"))
    site.module("p/_m.so", USES, needs=["p/libdep.so"])
    site.library("p/libdep.so", DEFINES, site.script("V1 { *; };"))
    site.importing("p")
    assert "version `V2' not found" in site.python("import p").stderr
    message = only(audit(site.wheels()), "undefined-symbol").message
    assert message == "`import p` fails: version V2 is not found in p/libdep.so"


def test_an_outside_package_does_not_excuse_a_versioned_symbol(site):
    site.library("p/libdep.so", DEFINES, site.script("V1 { *; };"))
    site.module("p/_m.so", USES, needs=["p/libdep.so"])
    site.library("p/libdep.so", "int other;", site.script("V1 { *; };"))
    site.package("base")
    site.package("p", "import base\nfrom . import _m")
    assert "undefined symbol" in site.python("import p").stderr
    assert audit([site.wheel("p")]).fails()
