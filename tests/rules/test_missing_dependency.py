"""Why a library is not found, how much that matters, and what mends it."""

import re
import struct

import pytest

from packaging_tool import Load, audit
from tests.index import with_requirements
from tests.kit import MANYLINUX, SCRIPTS, TAG, only, pack, succeed, verdicts


def refused(site, code="import p", inputs=None):
    assert "cannot open shared object file" in site.python(code).stderr
    return only(audit(inputs or [site.wheel("p")]), "missing-dependency")


def needing(site, library, *flags, module="p/_m.so"):
    site.library(library)
    site.module(module, "", *site.unreachable(library), *flags)
    site.importing("p")


@pytest.mark.parametrize("tags", ["enable", "disable"])
@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("", "but p/_m.so has no search path"),
        ("/build/lib", "the search path is the build machine's: /build/lib"),
        ("$ORIGIN/libs", "which is not on the search path $ORIGIN/libs"),
    ],
)
def test_a_search_path_that_misses_the_library(site, path, why, tags):
    flags = [f"-Wl,--{tags}-new-dtags,-rpath,{path}"] if path else []
    needing(site, "p/lib/libdep.so", *flags)
    finding = refused(site)
    assert (finding.severity, finding.message.endswith(why)) == ("error", True)
    assert finding.message.startswith("`import p` fails:")
    assert finding.evidence["p/_m.so"] == "needs libdep.so"
    needing(site, "p/lib/libdep.so", re.search(r"`(-Wl\S+)`", finding.fix)[1].replace("'", ""))
    assert site.python("import p").returncode == 0


@pytest.mark.parametrize(("deep", "is_the_cause"), [("p/lib", True), ("p/other", False)])
def test_a_runpath_that_is_not_inherited(site, deep, is_the_cause):
    site.library(f"{deep}/libdeep.so")
    site.library("p/lib/libmiddle.so", "", *site.unreachable(f"{deep}/libdeep.so"))
    site.module("p/_m.so", "", "-Wl,--enable-new-dtags", needs=["p/lib/libmiddle.so"])
    site.importing("p")
    assert ("a RUNPATH is not inherited" in refused(site).message) == is_the_cause


@pytest.mark.parametrize(
    ("file", "soname", "severity"),
    [
        ("libdep.so.1.2", "libdep.so.1", "error"),
        ("libdep-0123abcd.so.1", "libdep-0123abcd.so.1", "error"),
        ("libdep.so.2", "libdep.so.2", "warning"),
    ],
)
def test_a_copy_under_another_name(site, file, soname, severity):
    needing(site, "p/libdep.so.1", "-Wl,-rpath,$ORIGIN")
    renamed = (site / "p/libdep.so.1").rename(site / f"p/{file}")
    succeed(SCRIPTS / "patchelf", "--set-soname", soname, renamed)
    finding = refused(site)
    assert (finding.severity, f"There is only p/{file}" in finding.message) == (severity, True)
    assert refused(site, inputs=[site.root]).severity == "error"


def test_a_copy_for_another_machine(site):
    needing(site, "p/libdep.so", "-Wl,-rpath,$ORIGIN")
    data = bytearray((site / "p/libdep.so").read_bytes())
    struct.pack_into("<H", data, 18, 21)  # e_machine: PowerPC 64
    (site / "p/libdep.so").write_bytes(data)
    assert refused(site).fix == "ship a build of libdep.so for this machine"


@pytest.mark.parametrize(
    ("place", "why"),
    [("p/lib/libdep.so", "It is at p/lib/libdep.so"), ("", "There is no such file")],
)
def test_a_path_that_python_opens(site, place, why):
    site.library(place or "p/libother.so")
    site.package("p", "import ctypes\nctypes.CDLL(__path__[0] + '/libdep.so')")
    finding = refused(site)
    assert why in finding.message
    assert "is opened at p/__init__.py:2" in finding.evidence.values()
    assert (finding.fix == "correct the path that it is opened by") == bool(place)


@pytest.mark.parametrize(("is_loaded", "severity"), [(False, "warning"), (True, "note")])
def test_an_inner_module_may_rely_on_what_another_has_loaded(site, is_loaded, severity):
    needing(site, "p/lib/libdep.so", module="p/_inner.so")
    site.module("p/_other.so", needs=["p/lib/libdep.so"] * is_loaded)
    site.package("p")
    assert refused(site, "import p._inner").severity == severity
    assert (site.python("import p._other, p._inner").returncode == 0) == is_loaded


@pytest.mark.parametrize(
    ("requires", "init", "tag", "severity"),
    [
        ([], "from . import _m", MANYLINUX, "warning"),
        ([], "from . import _m", TAG, "note"),
        ([], "", MANYLINUX, "note"),
        (["helper"], "import helper\nfrom . import _m", MANYLINUX, "note"),
        (["helper"], "from . import _m\nimport helper", MANYLINUX, "warning"),
        (["numpy"], "import numpy\nfrom . import _m", MANYLINUX, "warning"),
    ],
)
def test_a_library_that_was_never_bundled(site, requires, init, tag, severity):
    needing(site, "../outside/libdep.so")
    site.package("p", init)
    for name in requires:
        site.package(name)
    wheel = with_requirements(site.wheel("p", tag=tag), requires)
    finding = refused(site, "import p._m", [wheel])
    assert (finding.severity, "fails" in finding.message) == (severity, False)
    assert finding.doubts
    assert ("--with-dependencies" in finding.fix) == init.startswith("import helper")


@pytest.mark.parametrize("init", ["import helper\nfrom . import _m", ""])
def test_no_system_and_no_dependency_has_a_library_that_was_bundled(site, init):
    needing(site, "../outside/libdep-0a1b2c3d.so")
    site.package("p", init)
    site.package("helper")
    wheel = with_requirements(site.wheel("p"), ["helper"])
    assert refused(site, "import p._m", [wheel]).severity == "error"


@pytest.mark.parametrize(("is_imported", "severity"), [(True, "warning"), (False, "note")])
def test_a_library_that_another_wheel_would_lend(site, is_imported, severity):
    needing(site, "lender/libdep.so")
    site.package("p", "from . import _m" * is_imported)
    site.module("lender/_m.so", needs=["lender/libdep.so"])
    site.importing("lender")
    finding = refused(site, "import p._m", site.wheels())
    assert (finding.severity, finding.fix) == (severity, "import the package that has it first")
    assert site.python("import lender, p._m").returncode == 0


@pytest.mark.parametrize(
    ("is_installed", "is_imported", "severity"),
    [(True, True, "error"), (False, True, "warning"), (True, False, "note")],
)
def test_an_environment_is_judged_on_this_machine(site, is_installed, is_imported, severity):
    needing(site, "../outside/libdep.so")
    site.package("p", "from . import _m" * is_imported)
    if is_installed:
        site.install(site.wheel("p"))
    finding = refused(site, "import p._m", [site.root])
    assert finding.severity == severity
    assert ("fails: " in finding.message) == (severity != "warning")
    assert "not on the search path of this machine" in finding.message
    assert audit([site.root], sequence=[Load("p/_m.so")]).fails()


@pytest.mark.parametrize(("place", "fails"), [("p-1.data/scripts/tool", True), ("p/tool", False)])
def test_a_program_that_is_no_command_may_have_a_launcher(site, tmp_path, place, fails):
    library = site.library("p/lib/libdep.so")
    program = site.program("tool", "int main() {}", *site.unreachable("p/lib/libdep.so"))
    assert "cannot open shared object file" in site.execute(program).stderr
    assert site.execute(program, LD_LIBRARY_PATH=str(library.parent)).returncode == 0
    files = {place: program.read_bytes(), "p/lib/libdep.so": library.read_bytes()}
    report = audit([pack(tmp_path / f"p-1-{TAG}.whl", files)])
    assert verdicts(report, "note") == {("missing-dependency", "error" if fails else "note")}


def test_each_wheel_that_hides_the_same_library_has_its_own_finding(site):
    for package in "ab":
        site.library(f"{package}/lib/libdep.so")
        site.module(f"{package}/_m.so", "", *site.unreachable(f"{package}/lib/libdep.so"))
        site.importing(package)
        assert site.python(f"import {package}").returncode
    errors = [finding for finding in audit(site.wheels()).findings if finding.severity == "error"]
    assert sorted(finding.files[0] for finding in errors) == ["a/_m.so", "b/_m.so"]


def test_a_needed_path_is_not_mended_by_a_search_path(site):
    needing(site, "p/lib/libdep.so")
    succeed(
        SCRIPTS / "patchelf", "--replace-needed", "libdep.so", "/build/libdep.so", site / "p/_m.so"
    )
    finding = refused(site)
    assert (finding.severity, "rpath" in finding.fix) == ("error", False)


SEARCHES = """
import ctypes, os

def places():
    return filter(os.path.exists, (os.path.join(top, "libp.so") for top in __path__))

ctypes.CDLL(sorted(places(), key=os.path.getmtime)[0])
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["p/libp.so"], set()),
        (["p/libp.so.7"], {"error"}),
        (["p/libother.so"], {"warning"}),
        ([], {"error", "warning"}),
    ],
)
def test_a_packages_own_library_that_its_code_searches_for(site, files, expected):
    for name in files:
        site.library(name)
    site.package("p", SEARCHES)
    assert bool(site.python("import p").returncode) == bool(expected)
    assert {severity for _, severity in verdicts(audit([site.wheel("p")]))} == expected


@pytest.mark.parametrize(("name", "severity"), [("libp-core.so", "error"), ("libq.so", "warning")])
def test_a_library_that_is_named_after_its_package_comes_from_no_system(site, name, severity):
    site.library(f"p/lib/{name}")
    site.module("p/_m.so", needs=[f"p/lib/{name}"])
    site.importing("p")
    (site / f"p/lib/{name}").unlink()
    assert "cannot open shared object" in site.python("import p").stderr
    wheel = with_requirements(site.wheel("p", tag=MANYLINUX), ["unrelated"])
    assert verdicts(audit([wheel])) == {("missing-dependency", severity)}


@pytest.mark.parametrize("looks_there", [False, True])
def test_a_packages_own_library_in_cmakes_default_folder(site, tmp_path, looks_there):
    code = SEARCHES.replace("__path__", "[__path__[0] + '/../lib']") if looks_there else SEARCHES
    library = site.library("lib/libp.so").read_bytes()
    files = {"lib/libp.so": library, "p/__init__.py": code.encode()}
    wheel = pack(tmp_path / f"p-1-{TAG}.whl", files)
    assert (site.install(wheel).python("import p").returncode == 0) == looks_there
    assert audit([wheel]).fails() != looks_there
