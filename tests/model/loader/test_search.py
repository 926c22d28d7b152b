"""Which file a needed name leads to, and when a reference is bound, beside the real loader."""

import struct
import sys

import pytest

from packaging_tool import audit
from tests.kit import predicted_bindings, run, verdicts

WANTED = "int wanted() { return 1; }"
USES = "int wanted(); int use() { return wanted(); }"


def agree(site, code="import p", **options):
    """Whether it loads. The audit must say the same."""
    loads = site.python(code).returncode == 0
    assert audit([site.wheel("p")], **options).fails() != loads
    return loads


def linked(site, *names):
    return ["-Wl,--no-as-needed", *(site / name for name in names)]


@pytest.mark.parametrize(
    ("outer", "inner", "loads"),
    [
        ("disable", None, True),
        ("enable", None, False),
        ("disable", "disable", True),
        ("disable", "enable", False),
    ],
)
def test_an_rpath_is_inherited_unless_a_runpath_is_there(site, outer, inner, loads):
    site.library("p/lib/libdeep.so", WANTED)
    own = [f"-Wl,--{inner}-new-dtags,-rpath,$ORIGIN/nowhere"] if inner else []
    site.library("p/lib/libmiddle.so", USES, *linked(site, "p/lib/libdeep.so"), *own)
    site.module("p/_m.so", "", f"-Wl,--{outer}-new-dtags", needs=["p/lib/libmiddle.so"])
    site.package("p", "from . import _m")
    assert agree(site) == loads


def test_a_file_for_another_machine_is_passed_over(site):
    right = site.library("p/second/libdep.so", WANTED)
    data = bytearray(right.read_bytes())
    struct.pack_into("<H", data, 18, 21)  # e_machine: PowerPC 64
    site.write("p/first/libdep.so").write_bytes(data)
    site.module("p/_m.so", USES, "-Wl,-rpath,$ORIGIN/first", needs=["p/second/libdep.so"])
    site.package("p", "from . import _m")
    assert agree(site)


def test_a_library_answers_to_its_soname_once_it_is_loaded(site):
    site.library("p/hidden/libdep.so.1", WANTED)
    site.module("p/_m.so", USES, *linked(site, "p/hidden/libdep.so.1"))
    (site / "p/hidden/libdep.so.1").rename(site / "p/hidden/libother.so")
    preload = "import ctypes\nctypes.CDLL(__path__[0] + '/hidden/libother.so')\n"
    site.package("p", preload + "from . import _m")
    assert agree(site)
    site.package("p", "from . import _m\n" + preload)
    assert site.python("import p").returncode
    assert verdicts(audit([site.wheel("p")]))


@pytest.mark.parametrize(("binding", "loads"), [("lazy", True), ("now", False)])
def test_a_lazy_load_defers_only_what_the_file_allows(site, binding, loads):
    site.module("p/_m.so", USES, f"-Wl,-z,{binding}")
    site.package("p", "import os, sys\nsys.setdlopenflags(os.RTLD_LAZY)\nfrom . import _m")
    real = run(sys.executable, "-B", "-c", "import p", cwd=site.root)
    assert (real.returncode == 0) == loads
    severity = "warning" if loads else "error"
    assert verdicts(audit([site.wheel("p")])) == {("undefined-symbol", severity)}


def test_a_build_for_a_better_cpu_is_preferred(site):
    if "x86-64-v2 (supported" not in run("ld.so", "--help").stdout:
        pytest.skip("this loader searches no such folder")
    site.library("p/libdep.so", WANTED)
    site.library("p/glibc-hwcaps/x86-64-v2/libdep.so", WANTED)
    site.module("p/_m.so", USES, needs=["p/libdep.so"])
    site.package("p", "from . import _m")
    real = site.real_bindings("import p")
    assert {target for _, _, target in real} == {"p/glibc-hwcaps/x86-64-v2/libdep.so"}
    assert predicted_bindings(site.root, "--import", "p") == real


def test_a_programs_copies_and_stubs_stand_for_its_librarys_symbols(site):
    library = "int data[4]; int f() { return data[0]; } void *own() { return (void *)f; }"
    site.library("libdep.so", library)
    main = "extern int data[4]; int f(); void *own(); int main() { return data[1] + (own() != f); }"
    program = site.program("tool", main, "-fno-pic", "-no-pie", needs=["libdep.so"])
    real = site.real_bindings(command=[program])
    assert {("libdep.so", "data", "tool"), ("libdep.so", "_Z1fv", "tool")} <= real
    assert predicted_bindings(site.root) == real
    assert not verdicts(audit([site.root]))
