"""Two libraries with one SONAME, and symbols that nothing provides: severity and advice."""

import pytest

from packaging_tool import audit
from tests.kit import only, verdicts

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
