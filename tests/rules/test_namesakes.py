"""Two libraries with one SONAME, and symbols that nothing provides: severity and advice."""

import pytest

from packaging_tool import Import, audit
from tests.kit import SCRIPTS, only, succeed, verdicts

BOTH = "int f() { return 1; } int g() { return 1; }"


def bundle(site, package, source, script="", calls="f"):
    flags = [site.script(script)] if script else []
    site.library(f"{package}/libs.so.1", source, *flags)
    user = f"int {calls}(); static int x = {calls}();"
    site.module(f"{package}/_m.so", user, needs=[f"{package}/libs.so.1"])
    site.package(package, "from . import _m")


@pytest.mark.parametrize(
    ("source", "scripts", "severity", "words"),
    [
        ("int f() { return 2; }", ("", ""), "error", "undefined symbol g()"),
        (
            BOTH + "int more;",
            ("V1 { *; };", "V2 { *; };"),
            "error",
            "is not found in the libs.so.1",
        ),
        (BOTH + "int more;", ("", ""), "warning", "stands in for the bundled one"),
    ],
)
def test_severity_follows_what_is_missing(site, source, scripts, severity, words):
    bundle(site, "a", source, scripts[0])
    bundle(site, "b", BOTH, scripts[1], calls="g")
    assert bool(site.python("import a, b").returncode) == (severity == "error")
    finding = only(audit(site.wheels()), "soname-clash")
    assert (finding.severity, words in finding.message) == (severity, True)


def test_one_unharmed_user_does_not_hide_a_harmed_one(site):
    bundle(site, "a", "int f() { return 2; }")
    bundle(site, "b", BOTH)
    site.module("b/_z.so", "int g(); static int x = g();", needs=["b/libs.so.1"])
    assert site.python("import a, b").returncode == 0
    assert site.python("import a, b._z").returncode
    assert only(audit(site.wheels()), "soname-clash").severity == "error"


def test_a_neighbours_own_faults_are_not_reported(site):
    site.library("theirs/libz.so.1")
    site.module("theirs/_m.so", "int absent(); static int x = absent();")
    site.package("theirs", "from . import _m")
    site.module("mine/_m.so")
    mine, theirs = site.wheels()
    assert {rule for rule, _ in verdicts(audit([theirs]))} == {"soname-clash", "undefined-symbol"}
    assert not verdicts(audit([mine], neighbours=[theirs]))


def test_the_advice_names_the_library_that_has_the_symbol(site):
    user = "int f(); static int x = f();"
    site.library("p/libs.so", BOTH)
    site.module("p/_other.so", needs=["p/libs.so"])
    site.module("p/_m.so", user)
    site.package("p", "from . import _other, _m")
    assert "undefined symbol" in site.python("import p").stderr
    assert only(audit(site.wheels()), "undefined-symbol").fix == "link p/_m.so against p/libs.so"
    site.module("p/_m.so", user, needs=["p/libs.so"])
    assert site.python("import p").returncode == 0


@pytest.mark.parametrize(
    ("source", "script", "words"),
    [
        ("int g() { return 1; }", "V1 { *; };", "the release of p/libs.so.1"),
        (BOTH, "V2 { *; };", "ship the build of p/libs.so.1"),
    ],
)
def test_the_advice_names_the_dependency_that_changed(site, source, script, words):
    bundle(site, "p", BOTH, "V1 { *; };")
    site.library("p/libs.so.1", source, site.script(script))
    assert site.python("import p").returncode
    finding = only(audit(site.wheels()), "undefined-symbol")
    assert (finding.severity, words in finding.fix) == ("error", True)


CORE = 'static int made; extern "C" int *{0}_new() {{ return &made; }}'
CORE += 'extern "C" int {0}_owns(int *p) {{ return p == &made; }} int build = {1};'
HELPER = 'extern "C" int {0}_owns(int *); int check(int *p) {{ return {0}_owns(p); }}'
CALLER = (
    'extern "C" int *{0}_new(); int check(int *); extern "C" int work() {{ return check({1}); }}'
)


def with_a_helper(site, package, core, prefix="core", calls_the_core=True):
    """One build of a helper, whose copies were patched to need each wheel's own core."""
    site.library("../build/libcore.so.1", CORE.format(prefix, 0))
    helper = f"{package}/libhelper.so.1"
    site.library(helper, HELPER.format(prefix), *site.unreachable("../build/libcore.so.1"))
    site.library(core, CORE.format(prefix, ord(package)))
    name, folder = core.rpartition("/")[2], (site / core).parent
    patchelf = SCRIPTS / "patchelf"
    succeed(patchelf, "--replace-needed", "libcore.so.1", name, site / helper)
    succeed(patchelf, "--set-rpath", f"$ORIGIN:{folder}", site / helper)
    source = CALLER.format(prefix, f"{prefix}_new()" if calls_the_core else "0")
    site.module(f"{package}/_m.so", source, needs=[helper, core])
    site.importing(package)


def works(site, first):
    code = f"import ctypes, {first}, b; assert ctypes.CDLL(b._m.__file__).work()"
    return site.python(code).returncode == 0


@pytest.mark.parametrize(
    ("core", "severity"), [("a/libcore-0123abcd.so.1", "error"), ("../usr/libcore.so.1", "warning")]
)
def test_a_helper_that_needs_another_build_of_its_callers_library(site, core, severity):
    with_a_helper(site, "a", core)
    with_a_helper(site, "b", "b/libcore-4567abcd.so.1")
    assert (works(site, "os"), works(site, "a")) == (True, False)
    finding = only(audit(site.wheels()), "soname-clash")
    assert (finding.severity, "reach" in finding.message) == (severity, True)


def test_a_caller_that_uses_only_the_helper_is_unharmed(site):
    for package, core in ("a", "0123abcd"), ("b", "4567abcd"):
        with_a_helper(site, package, f"{package}/libcore-{core}.so.1", calls_the_core=False)
    assert site.python("import a, b").returncode == 0
    assert not verdicts(audit(site.wheels()))


@pytest.mark.parametrize(("function", "severity"), [("inflate", "note"), ("solve", "warning")])
def test_a_library_with_a_stable_abi_may_stand_in(site, function, severity):
    for package in "ab":
        source = f'extern "C" int {function}() {{ return {ord(package)}; }}'
        source += f'extern "C" void {function}End() {{}}'
        site.library(f"{package}/libs.so.1", source)
        user = f'extern "C" int {function}(); static int x = {function}();'
        site.module(f"{package}/_m.so", user, needs=[f"{package}/libs.so.1"])
    assert ("b/_m.so", function, "a/libs.so.1") in site.real_bindings("import a._m, b._m")
    assert only(audit(site.wheels()), "soname-clash").severity == severity


@pytest.mark.parametrize("mine", "ab")
def test_the_advice_renames_the_users_own_library(site, mine):
    bundle(site, "a", "int f() { return 2; }")
    bundle(site, "b", BOTH, calls="g")
    wheels = {package: site.wheel(package) for package in "ab"}
    report = audit([wheels.pop(mine)], neighbours=wheels.values())
    assert only(report, "soname-clash").fix.startswith(f"give {mine}/libs.so.1 a SONAME of its own")


def test_an_unrelated_undefined_symbol_is_not_blamed_on_the_name(site):
    bundle(site, "a", BOTH + "int more;")
    bundle(site, "b", BOTH)
    site.module("b/_m.so", "int f(), absent(); int x = f() + absent();", needs=["b/libs.so.1"])
    assert "absent" in site.python("import b").stderr
    assert verdicts(audit(site.wheels()), "error") == {("undefined-symbol", "error")}


def test_a_missing_version_is_named(site):
    bundle(site, "a", BOTH + "int more;", "V1 { *; };")
    bundle(site, "b", BOTH, "V2 { *; };")
    (finding,) = audit(site.wheels(), sequence=[Import("a"), Import("b")]).findings
    assert "V2" in site.python("import a, b").stderr
    assert (finding.rule, finding.names) == ("soname-clash", ("V2",))


def test_the_systems_copy_may_stand_in_for_an_environments(site):
    site.library("b/libz.so.1", 'extern "C" void zlibVersion() {}')
    user = 'extern "C" void zlibVersion(); void (*kept)() = zlibVersion;'
    site.module("b/_m.so", user, needs=["b/libz.so.1"])
    site.module("a/_m.so", "", "-Wl,--no-as-needed", "-lz")
    assert site.real_bindings("import a._m, b._m") == set()
    report = audit([site.root], sequence=[Import("a._m"), Import("b._m")])
    assert only(report, "soname-clash").severity == "note"
