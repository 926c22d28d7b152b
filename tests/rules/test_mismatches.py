"""An extension beside another release or build of its framework."""

import sysconfig

import pytest

from packaging_tool import Import, Load, audit
from tests.index import with_requirements
from tests.kit import MANYLINUX, Site, only, verdicts

OLD = "namespace frame { int run(int) { return 0; } }"
USER = "namespace frame { int run(int); } int use() { return frame::run(1); }"
TEXT = "#include <string>\nnamespace frame { int name(std::string text) %s }\n"
IMPORTS = "import frame\nfrom . import _m"


@pytest.fixture
def framework(tmp_path):
    def build(version, source, *flags, names=("libframe.so",)):
        site = Site(tmp_path / version / "site")
        for name in names:
            site.library(f"frame/{name}", source, *flags)
        site.package("frame", f"import ctypes\nctypes.CDLL(__path__[0] + '/{names[0]}')")
        return site.wheel("frame", version, MANYLINUX)

    return build


@pytest.fixture
def extension(tmp_path):
    def build(beside, source=USER, *flags, code=IMPORTS, requires="frame"):
        site = Site(tmp_path / "built/site").install(beside)
        needs = [f"frame/{file.name}" for file in (site / "frame").glob("lib*")]
        site.module("ext/_m.so", source, *flags, needs=needs)
        site.package("ext", code)
        return with_requirements(site.wheel("ext", tag=MANYLINUX), [requires])

    return build


def failure(site, *wheels):
    """The one finding, of wheels that really do not import."""
    assert site.install(*wheels).python("import ext").returncode
    (finding,) = [each for each in audit(wheels).findings if each.severity != "note"]
    assert finding.severity == "error"
    return finding


def test_the_release_that_it_was_built_for_passes(site, framework, extension):
    wheels = [old := framework("1.0", OLD), extension(old)]
    assert site.install(*wheels).python("import ext").returncode == 0
    assert not verdicts(audit(wheels))


def test_other_parameters_are_shown_beside_those_wanted(site, framework, extension):
    new = framework("2.0", OLD.replace("(int)", "(long)"))
    finding = failure(site, new, extension(framework("1.0", OLD)))
    assert "ext 1.0 was built for another release than frame 2.0" in finding.message
    assert "frame::run(int)" in finding.message
    assert "frame::run(long)" in finding.evidence["frame/libframe.so"]
    assert "require the release of frame" in finding.fix


def test_its_own_requirement_comes_first(site, framework, extension):
    wheel = extension(framework("1.0", OLD), requires="frame<2")
    finding = failure(site, framework("2.0", ""), wheel)
    assert "requires `frame<2`, and frame 2.0 is installed" in finding.message


def test_the_flag_for_the_other_string_abi_works(site, framework, extension):
    user = TEXT % ";" + 'int use() { return frame::name(""); }'
    flag = "-D_GLIBCXX_USE_CXX11_ABI=0"
    other = framework("2.0", TEXT % "{ return 0; }", flag)
    finding = failure(site, other, extension(other, user))
    assert "string ABI" in finding.message
    assert flag in finding.fix
    assert site.install(extension(other, user, flag)).python("import ext").returncode == 0


@pytest.mark.parametrize(
    ("built_with", "installed", "said"),
    [
        (["libframe.so.1"], ["libframe.so.2"], "needs libframe.so.1, and that has libframe.so.2"),
        (["libframe.so", "libframe_cuda.so"], ["libframe.so"], "only a build with cuda"),
    ],
)
def test_a_library_that_it_lacks(site, framework, extension, built_with, installed, said):
    wheel = extension(framework("1.0", OLD, names=built_with))
    other = framework("2.0", OLD, names=installed)
    assert said in failure(site, other, wheel).message
    loaded = [Load(f"frame/{installed[0]}", "global"), Import("ext")]
    assert verdicts(audit([other, wheel], sequence=loaded)) == {("missing-dependency", "error")}


def test_it_is_a_warning_though_the_failure_is_caught(site, framework, extension):
    code = "try:\n from . import _m\nexcept ImportError:\n pass"
    wheels = [extension(framework("1.0", OLD), code=code), framework("2.0", "")]
    assert site.install(*wheels).python("import ext").returncode == 0
    assert site.python("import ext._m").returncode
    assert ("undefined-symbol", "warning") in verdicts(audit(wheels))


@pytest.mark.parametrize(
    ("name", "is_there"),
    [("PyMine_Type", False), ("PyLong_AsInt", None), ("PyLong_AsLong", True)],
)
def test_a_function_of_python_is_judged_as_this_python_loads_it(site, name, is_there):
    site.module("pkg/_m.so", f"void {name}(void); void *kept = {name};", compiler="gcc")
    site.importing("pkg")
    imports = site.python("import pkg").returncode == 0
    assert is_there in (imports, None)
    assert bool(verdicts(audit(site.wheels()))) != imports


@pytest.mark.parametrize(("python", "fails"), [("cp312", True), ("cp313", False)])
def test_another_python_is_judged_by_its_table(site, python, fails):
    site.module("pkg/_m.so", "void PyLong_AsInt(void); void *kept = PyLong_AsInt;", compiler="gcc")
    site.importing("pkg")
    tag = f"{python}-{python}-{MANYLINUX.rpartition('-')[2]}"
    assert audit([site.wheel("pkg", tag=tag)]).fails() == fails


# What `import_array()` does, in the headers of each release. Any capsule will do for the table.
FETCHES_NUMPY = """
#include <Python.h>
extern "C" __attribute__((visibility("hidden"))) void on_import(void) {
  PyObject *numpy = PyImport_ImportModule("%s._multiarray_umath");
  const char *name = "datetime.datetime_CAPI";
  if (numpy) PyCapsule_GetPointer(PyObject_GetAttrString(numpy, "_ARRAY_API"), name);
  else PyErr_SetString(PyExc_ImportError, "numpy.core.multiarray failed to import");
}
"""


def numpy_wheels(tmp_path, built_for, installed, requires="numpy"):
    site, homes = Site(tmp_path / "site"), {1: "numpy.core", 2: "numpy._core"}
    site.module("ext/_m.so", FETCHES_NUMPY % homes[built_for], f"-I{sysconfig.get_path('include')}")
    site.importing("ext")
    site.package("numpy")
    table = "from datetime import datetime_CAPI as _ARRAY_API"
    site.write(f"{homes[installed].replace('.', '/')}/_multiarray_umath.py", table)
    wheel = with_requirements(site.wheel("ext"), [requires])
    return site, wheel, site.wheel("numpy", f"{installed}.0", "py3-none-any")


@pytest.mark.parametrize(("built_for", "installed"), [(1, 1), (1, 2), (2, 2)])
def test_a_module_for_numpy_1_fails_beside_numpy_2(tmp_path, built_for, installed):
    site, *wheels = numpy_wheels(tmp_path, built_for, installed)
    report = audit(wheels)
    assert report.fails() == bool(site.python("import ext").returncode) == (built_for != installed)
    if report.fails():
        assert "`numpy<2`" in only(report, "outdated-abi").fix


@pytest.mark.parametrize(("requires", "warns"), [("numpy>=1.20", True), ("numpy<2", False)])
def test_alone_it_is_a_warning_if_it_allows_numpy_2(tmp_path, requires, warns):
    _, wheel, _ = numpy_wheels(tmp_path, 1, 1, requires)
    assert verdicts(audit([wheel])) == ({("outdated-abi", "warning")} if warns else set())


def test_a_library_may_fetch_numpys_api_for_its_module(tmp_path):
    site, _, numpy = numpy_wheels(tmp_path, 1, 2)
    fetching = (FETCHES_NUMPY % "numpy.core").replace('"hidden"', '"default"')
    headers = f"-I{sysconfig.get_path('include')}"
    site.library("ext/libglue.so", fetching.replace("on_import", "fetch"), headers)
    calling = 'extern "C" { void fetch(); void on_import() { fetch(); } }'
    site.module("ext/_m.so", calling, needs=["ext/libglue.so"])
    assert site.python("import ext").returncode
    assert only(audit([site.wheel("ext"), numpy]), "outdated-abi").severity == "error"


def test_a_frameworks_own_loader_loads_the_library(site, framework):
    site.install(framework("1.0", OLD))
    site.library("ext/libops.so", USER, needs=["frame/libframe.so"])
    site.package("ext", "import frame\nframe.load_op_library(__path__[0] + '/libops.so')")
    wheels = [with_requirements(site.wheel("ext"), ["frame"]), framework("2.0", "")]
    site.install(*wheels).package("frame", "from ctypes import CDLL as load_op_library")
    assert "undefined symbol" in site.python("import ext").stderr
    assert "`import ext` fails" in only(audit(wheels), "undefined-symbol").message
