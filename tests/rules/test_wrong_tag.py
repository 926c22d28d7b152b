"""A tag's promises. No older system is at hand, so `readelf` says what a file needs."""

import os
import sys
import zipfile

import pytest

from packaging_tool import audit
from tests.kit import PYTHON_TAG, only, succeed, verdicts

MACHINE = os.uname().machine
SUFFIX = f"cpython-{{}}-{MACHINE}-linux-gnu.so"
MINOR = sys.version_info.minor


def tagged(site, policy, python=f"{PYTHON_TAG}-{PYTHON_TAG}"):
    return site.wheel("p", tag=f"{python}-{policy}_{MACHINE}")


def needing(site, soname, version, user="p/_m.so", folder="../system"):
    script = site.script(f"{version} {{ *; }};")
    library = site.library(f"{folder}/{soname}", "int f() { return 0; }", script, "-nostdlib")
    source = "int f(); int g() { return f(); }"
    built = site.module(user, source, library, "-nostdlib", "-Wl,-rpath,$ORIGIN")
    assert f"Name: {version} " in succeed("readelf", "--version-info", built)
    site.importing("p")


@pytest.mark.parametrize(
    ("soname", "version", "policy", "is_wrong"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.19", "manylinux_2_17", False),
        ("libstdc++.so.6", "GLIBCXX_3.4.20", "manylinux_2_17", True),
        ("libstdc++.so.6", "GLIBCXX_3.4.20", "manylinux_2_18", False),
        ("libstdc++.so.6", "GLIBCXX_3.4.30", "manylinux_2_28", True),
        ("libstdc++.so.6", "GLIBCXX_3.4.99", "manylinux_2_99", False),
        ("libstdc++.so.6", "CXXABI_1.3.9", "manylinux2014", True),
        ("libgcc_s.so.1", "GCC_7.0.0", "manylinux_2_17", True),
        ("libc.so.6", "GLIBC_ABI_DT_RELR", "manylinux_2_35", True),
        ("libc.so.6", "GLIBC_ABI_DT_RELR", "manylinux_2_36", False),
        ("libz.so.1", "ZLIB_1.2.0", "manylinux_2_17", False),
        ("libother.so.1", "GCC_9.0.0", "manylinux_2_17", False),
    ],
)
def test_the_newest_version_that_a_tag_allows(site, soname, version, policy, is_wrong):
    needing(site, soname, version)
    found = [f.names for f in audit([tagged(site, policy)]).findings if f.rule == "wrong-tag"]
    assert found == ([(version,)] if is_wrong else [])


def test_a_bundled_runtime_has_no_ceiling(site):
    needing(site, "libgcc_s.so.1", "GCC_7.0.0", folder="p")
    assert not audit([tagged(site, "manylinux_2_17")]).fails()


def test_only_the_audited_wheels_tag_is_judged(site):
    needing(site, "libgcc_s.so.1", "GCC_7.0.0")
    site.module("mine/_m.so", "", "-nostdlib")
    theirs, mine = tagged(site, "manylinux_2_17"), f"py3-none-manylinux_2_17_{MACHINE}"
    mine = site.wheel("mine", tag=mine)
    assert verdicts(audit([mine], neighbours=[theirs])) == set()
    assert only(audit([mine, theirs]), "wrong-tag").files == ("p/_m.so",)


def test_a_library_that_nothing_loads_is_a_warning(site):
    needing(site, "libgcc_s.so.1", "GCC_7.0.0")
    (site / "p/_m.so").rename(site / "p/libspare.so")
    site.package("p")
    assert verdicts(audit([tagged(site, "manylinux_2_17")])) == {("wrong-tag", "warning")}


def test_a_musl_build_under_a_glibc_tag(site):
    site.library("p/libx.so", "int puts(char *); int f() { return puts(0); }", compiler="musl-gcc")
    site.package("p", "import ctypes\nctypes.CDLL(__path__[0] + '/libx.so')")
    assert site.python("import p").returncode
    assert only(audit([tagged(site, "manylinux_2_28")]), "wrong-tag").names == ("musl",)


def built_for(site, *minors, folder="p"):
    for minor in minors:
        site.module(f"{folder}/_m.{SUFFIX.format(f'3{minor}')}")
    site.importing("p")


@pytest.mark.parametrize(("minor", "imports"), [(MINOR, True), (MINOR + 1, False)])
def test_a_module_for_another_python(site, minor, imports):
    built_for(site, minor)
    assert (site.python("import p").returncode == 0) == imports
    report = audit([tagged(site, "linux")])
    assert verdicts(report) == (set() if imports else {("wrong-tag", "error")})
    assert imports or only(report, "wrong-tag").names == (PYTHON_TAG,)


@pytest.mark.parametrize(
    ("minors", "severity"), [([MINOR + 1], "error"), ([MINOR + 1, MINOR + 2], "warning")]
)
@pytest.mark.parametrize("python", [f"{PYTHON_TAG}-abi3", "py3-none"])
def test_a_tag_for_many_pythons_with_modules_for_few(site, minors, severity, python):
    built_for(site, *minors)
    assert "cannot import name '_m'" in site.python("import p").stderr
    finding = only(audit([tagged(site, "linux", python)]), "wrong-tag")
    assert (finding.severity, PYTHON_TAG in finding.names) == (severity, True)
    assert not {f"cp3{minor}" for minor in minors} & set(finding.names)
    assert not [name for name in finding.names if name.endswith("t") or name in ("cp27", "cp34")]


def test_requires_python_narrows_the_promise(site):
    built_for(site, MINOR)
    wheel = tagged(site, "linux", "py3-none")
    with zipfile.ZipFile(wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["p-1.0.dist-info/METADATA"] += f"Requires-Python: ==3.{MINOR}.*\n".encode()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    assert verdicts(audit([wheel])) == set()


@pytest.mark.parametrize("instead", ["p/_m.py", "p/_m.abi3.so"])
def test_another_file_may_serve_the_other_pythons(site, instead):
    built_for(site, MINOR + 1)
    if instead.endswith(".py"):
        site.write(instead)
    else:
        site.module(instead)
    assert site.python("import p").returncode == 0
    assert verdicts(audit([tagged(site, "linux")])) == set()


def test_a_file_that_no_import_can_name_promises_nothing(site):
    built_for(site, MINOR + 1, folder="p/for-embedding")
    site.package("p")
    assert verdicts(audit([tagged(site, "linux")])) == set()


def test_a_free_threaded_tag_needs_a_free_threaded_module(site):
    built_for(site, 13)
    assert only(audit([tagged(site, "linux", "cp313-cp313t")]), "wrong-tag").names == ("cp313t",)


@pytest.mark.parametrize(
    ("old", "new"), [(MACHINE, "s390x"), ("gnu", "musl"), ("-", "-"), (f"3{MINOR}", f"3{MINOR}d")]
)
@pytest.mark.parametrize("has_a_twin", [False, True])
def test_a_suffix_of_another_system(site, old, new, has_a_twin):
    suffix = SUFFIX.format(f"3{MINOR}")
    site.module(f"p/_m.{suffix.replace(old, new)}")
    built_for(site, *[MINOR] * has_a_twin)
    imports = site.python("import p").returncode == 0
    assert imports == (has_a_twin or old == new)
    report = audit([tagged(site, "manylinux_2_34")])
    assert verdicts(report) == (set() if imports else {("wrong-tag", "error")})


@pytest.mark.parametrize(
    ("minor", "name", "is_wrong"), [(10, "gnu", False), (11, "gnu", True), (11, "musl", False)]
)
def test_python_names_musl_from_3_11_on(site, minor, name, is_wrong):
    """As the suffixes in published musllinux wheels show."""
    site.module(f"p/_m.{SUFFIX.format(f'3{minor}').replace('gnu', name)}", "", "-nostdlib")
    assert audit([tagged(site, "musllinux_1_2", f"cp3{minor}-cp3{minor}")]).fails() == is_wrong
