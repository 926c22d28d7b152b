"""Real builds with pybind11 2 and 3 and with nanobind, stripped, and imported together."""

import functools
import sysconfig
from pathlib import Path

import nanobind
import pybind11
import pytest

from packaging_tool import audit
from tests.kit import only, succeed, verdicts

PYTHON = f"-I{sysconfig.get_path('include')}"
NANOBIND = Path(nanobind.__file__).parent
NANOBIND_HEADERS = [f"-I{NANOBIND}/include", f"-I{NANOBIND}/ext/robin_map/include"]
PYBIND = """
#include <pybind11/pybind11.h>
static_assert(PYBIND11_VERSION_MAJOR == MAJOR);
namespace geo { struct Point { int x; }; }
PYBIND11_MODULE(%s, m) { pybind11::class_<geo::Point>(m, "Point"%s); }
"""
NANO = """
#include <nanobind/nanobind.h>
namespace geo { struct Point { int x; }; }
NB_MODULE(%s, m) { nanobind::class_<geo::Point>(m, "Point"); }
"""
ARM = "aarch64-linux-gnu-g++"


@functools.cache
def pybind_flags(major):
    """Version 2 is the system's package, whose headers are on the default path."""
    return [f"-DMAJOR={major}", *([f"-I{pybind11.get_include()}"] if major == 3 else [])]


def pybind_module(site, package, major, extra="", compiler="g++"):
    flags = [PYTHON, "-fvisibility=hidden", "-s", *pybind_flags(major)]
    site.library(f"{package}/_m.so", PYBIND % ("_m", extra), *flags, compiler=compiler)
    site.package(package, "from . import _m")


def nanobind_module(site, package, domain, compiler="g++", source=NANO):
    flags = [PYTHON, *NANOBIND_HEADERS, "-fvisibility=hidden", "-fno-strict-aliasing"]
    combined = f'#include "{NANOBIND}/src/nb_combined.cpp"'
    runtime = site.object(combined, *flags, "-DNB_BUILD", "-Os", compiler=compiler)
    flags += ["-s", f"-DNB_DOMAIN={domain}"]
    site.library(f"{package}/_m.so", source % "_m", *flags, extra=[runtime], compiler=compiler)
    site.package(package, "from . import _m")


@pytest.mark.parametrize(
    ("left", "right", "extra", "fails"),
    [
        (2, 2, "", True),
        (3, 3, "", True),
        (2, 3, "", False),
        (3, 3, ", pybind11::module_local()", False),
    ],
)
def test_pybind11(site, left, right, extra, fails):
    pybind_module(site, "left", left)
    pybind_module(site, "right", right, extra)
    report = audit(site.wheels())
    assert ("already registered" in site.python("import left, right").stderr) == fails
    assert verdicts(report) == ({("registered-twice", "error")} if fails else set())
    if fails:
        finding = only(report, "registered-twice")
        assert ("geo::Point" in finding.message, "module_local" in finding.fix) == (True, True)


@pytest.mark.parametrize(("domain", "fails"), [("mlir", True), ("own", False)])
def test_nanobind_and_its_domains(site, domain, fails):
    nanobind_module(site, "left", "mlir")
    nanobind_module(site, "right", domain)
    real = site.python("import left, right; right._m.Point")
    assert (real.returncode != 0) == fails == audit(site.wheels()).fails()
    alone = audit([site.wheel("right")])
    assert verdicts(alone) == ({("default-domain", "warning")} if fails else set())
    assert not fails or "MLIR_BINDINGS_PYTHON_NB_DOMAIN" in only(alone, "default-domain").fix


@pytest.mark.parametrize("library", ["pybind11", "nanobind"])
def test_aarch64_builds_are_read_like_the_ones_that_ran(site, library):
    """There is no AArch64 Python here to import them; the sources are those imported above."""
    for package in ("left", "right"):
        if library == "pybind11":
            pybind_module(site, package, 3, compiler=ARM)
        else:
            nanobind_module(site, package, "mlir", compiler=ARM)
    assert "AArch64" in succeed("readelf", "-h", site / "left/_m.so")
    wheels = [site.wheel(one, tag="cp311-cp311-linux_aarch64") for one in ("left", "right")]
    finding = only(audit(wheels), "registered-twice")
    assert (finding.severity, "geo::Point" in finding.message) == ("error", True)


def test_a_native_enum_that_is_bound_twice(site):
    source = """#include <pybind11/pybind11.h>
    #include <pybind11/native_enum.h>
    namespace geo { enum class Axis { x }; }
    PYBIND11_MODULE(_m, m) {
      pybind11::native_enum<geo::Axis>(m, "Axis", "enum.Enum").value("x", geo::Axis::x).finalize();
    }"""
    for package in "left", "right":
        site.library(
            f"{package}/_m.so", source, PYTHON, "-fvisibility=hidden", "-s", *pybind_flags(3)
        )
        site.package(package, "from . import _m")
    assert "already registered" in site.python("import left, right").stderr
    assert ("registered-twice", "error") in verdicts(audit(site.wheels()))


def test_a_binding_that_the_entry_point_never_reaches_is_no_error(site):
    pybind_module(site, "left", 3)
    unreached = PYBIND.replace(
        "PYBIND11_MODULE(%s, m)", "__attribute__((used)) void never(pybind11::module_ m)"
    )
    source = unreached % "" + "PYBIND11_MODULE(_m, m) {}"
    site.library("right/_m.so", source, PYTHON, "-fvisibility=hidden", "-s", *pybind_flags(3))
    site.package("right", "from . import _m")
    assert site.python("import left, right").returncode == 0
    assert not audit(site.wheels()).fails()


@pytest.mark.parametrize("mine", ["left", "right"])
def test_the_message_is_pybind11s_and_the_advice_names_the_users_file(site, mine):
    for package in "left", "right":
        pybind_module(site, package, 3)
    words = 'type "Point" is already registered!'
    assert words in site.python("import left, right").stderr
    wheels = {package: site.wheel(package) for package in ("left", "right")}
    finding = only(audit([wheels.pop(mine)], neighbours=wheels.values()), "registered-twice")
    assert ("fails: type " in finding.message, finding.fix.split(",")[0]) == (
        True,
        f"in {mine}/_m.so",
    )


@pytest.mark.parametrize(("domain", "advice"), [("mlir", "NB_DOMAIN=NAME"), ("own", "`NB_DOMAIN`")])
def test_nanobind_only_warns_of_a_class(site, domain, advice):
    for package in "left", "right":
        nanobind_module(site, package, domain)
    real = site.python("import left, right")
    assert (real.returncode, "was already registered" in real.stderr) == (0, True)
    finding = only(audit(site.wheels()), "registered-twice")
    assert ("warns that type" in finding.message, advice in finding.fix) == (True, True)


@pytest.mark.parametrize("together", [True, False])
def test_two_modules_of_one_wheel_clash_only_if_one_import_loads_both(site, together):
    for folder in "a", "b":
        pybind_module(site, f"p/{folder}", 3)
    site.package("p", "from . import a, b" * together)
    assert bool(site.python("import p").returncode) == together
    expected = {("registered-twice", "warning")} if together else set()
    assert verdicts(audit(site.wheels())) == expected


def test_a_neighbours_default_domain_is_not_reported(site):
    nanobind_module(site, "theirs", "mlir")
    site.module("mine/_m.so")
    assert not verdicts(audit([site.wheel("mine")], neighbours=[site.wheel("theirs")]))


def test_nanobind_aborts_on_an_enum(site):
    source = NANO.replace("struct Point { int x; }", "enum class Point { x }")
    source = source.replace("class_", "enum_").replace('");', '").value("x", geo::Point::x);')
    for package in "left", "right":
        nanobind_module(site, package, "own", source=source)
    assert site.python("import left, right").returncode < 0
    assert "aborts" in only(audit(site.wheels()), "registered-twice").message
