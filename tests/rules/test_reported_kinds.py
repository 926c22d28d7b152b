"""Kinds of crash that published wheels have had, each in its smallest form."""

import pytest

from packaging_tool import audit
from tests.kit import (
    GLOBAL,
    RESTORE,
    llvm_config,
    llvm_headers,
    only,
    predicted_bindings,
    static_llvm,
    succeed,
    verdicts,
)

LEVELS = """
#include "llvm/Support/CommandLine.h"
enum Level { Low, High };
static llvm::cl::opt<Level> level(llvm::cl::values(clEnumValN(Low, "%s", "a"), clEnumValN(High, "%s", "b")));
"""  # noqa: E501


@pytest.mark.parametrize("second", ["high", "higher"])
def test_the_values_of_an_unnamed_option(site, second):
    support = llvm_config("--libfiles", "support")
    whole = ["-Wl,--whole-archive", support[0], "-Wl,--no-whole-archive"]
    site.library("pkg/libcore.so", "", *whole, *static_llvm("support"))
    for name, values in (("a", ("low", "high")), ("b", ("lower", second))):
        flags = [*llvm_headers(), site.script("{ global: PyInit_*; local: *; };")]
        site.module(f"pkg/_{name}.so", LEVELS % values, *flags, needs=["pkg/libcore.so"])
    site.package("pkg", "from . import _a, _b")
    report = audit(site.wheels())
    assert bool(site.python("import pkg").returncode) == (second == "high") == report.fails()
    assert not report.fails() or only(report, "registered-twice").names == ("high",)


@pytest.mark.parametrize("package", ["geo", "other"])
def test_one_message_in_two_proto_files(site, tmp_path, package):
    for name, scope in (("a", "geo"), ("b", package)):
        (tmp_path / f"{name}.proto").write_text(f'syntax="proto3"; package {scope}; message P {{}}')
        succeed("protoc", "--cpp_out=.", f"{name}.proto")
        source = f'// {scope}\n#include "{tmp_path}/{name}.pb.cc"'
        script = site.script("{ global: PyInit_*; local: *; };")
        site.module(f"pkg/_{name}.so", source, script, "-lprotobuf")
    site.package("pkg", "from . import _a, _b")
    report = audit([site.root])
    assert bool(site.python("import pkg").returncode) == (package == "geo") == report.fails()
    assert not report.fails() or "geo.P" in only(report, "registered-twice").names


def test_a_static_libstdcxx_beside_a_user_of_the_systems(site):
    source = "#include <sstream>\nstatic bool done = !(std::ostringstream() << 1);"
    site.module("left/_a.so", source)
    site.module("right/_b.so", source, "-static-libstdc++")
    trace = site.python("import left._a, right._b", LD_DEBUG="bindings").stderr.splitlines()
    finding = only(audit(site.wheels()), "shared-unique")
    taken = [line for line in trace if "_b.so [0] to" in line and finding.names[0] in line]
    assert (finding.severity, "libstdc++.so.6" in taken[0]) == ("error", True)


def test_a_renamed_copy_of_a_machines_library_takes_a_neighbours_calls(site):
    site.library("left/libxcb-0123abcd.so.1", "int xcb_connect(void) { return 1; }", compiler="gcc")
    site.module("left/_a.so", needs=["left/libxcb-0123abcd.so.1"])
    site.library("machine/libxcb.so.1", "int xcb_connect(void) { return 2; }", compiler="gcc")
    user = 'extern "C" int xcb_connect(); static int x = xcb_connect();'
    site.module("right/_b.so", user, needs=["machine/libxcb.so.1"])
    site.package("left", f"{GLOBAL}from . import _a\n{RESTORE}")
    assert site.real_bindings("import left, right._b") == {
        ("right/_b.so", "xcb_connect", "left/libxcb-0123abcd.so.1")
    }
    report = audit([site.wheel("left"), site.wheel("right")])
    assert verdicts(report) == {("mixed-copies", "warning")}


def test_an_auxiliary_filter_is_searched_first(site):
    site.library("pkg/libfast.so", "int work() { return 1; }")
    filtering = "-Wl,--auxiliary,libfast.so", "-Wl,-rpath,$ORIGIN"
    site.library("pkg/libplain.so", "int work() { return 2; }", *filtering)
    site.module("pkg/_a.so", "int work(); static int x = work();", needs=["pkg/libplain.so"])
    real = site.real_bindings("import pkg._a")
    assert real == {("pkg/_a.so", "_Z4workv", "pkg/libfast.so")}
    assert predicted_bindings(site.wheel("pkg"), "--import=pkg._a") == real


def test_a_neighbour_that_fits_nothing_is_reported(mixing):
    other = mixing.wheel("right", tag="cp38-cp38-linux_x86_64")
    report = audit([mixing.wheel("left")], neighbours=[other])
    assert verdicts(report) == {("incomplete-analysis", "warning")}


OWN_HEAP = """
#include <cstddef>
static char arena[1 << 12];
static std::size_t top = 40;
__attribute__((noinline)) static void *bump(std::size_t size) { return arena + (top += size); }
void *operator new(std::size_t size) { return bump(size); }
void operator delete(void *) noexcept {}
static int done = (operator delete(%s(48)), 0);
"""


@pytest.mark.parametrize("allocate", ["bump", "operator new"])
def test_a_heap_of_its_own_that_is_taken_over_in_part(site, allocate):
    site.module("left/_a.so", "void *kept = operator new(1);")
    site.package("left", f"{GLOBAL}from . import _a\n{RESTORE}")
    site.module("right/_b.so", OWN_HEAP % allocate, "-O0")
    report = audit(site.wheels())
    assert site.python("import right._b, left").returncode == 0
    crashes = bool(site.python("import left, right._b").returncode)
    assert crashes == (allocate == "bump") == (("mixed-copies", "error") in verdicts(report))


def test_the_best_hwcaps_build_is_the_one_that_binds(site):
    variant = "pkg/glibc-hwcaps/x86-64-v2/libmath.so"
    for name in ("pkg/libmath.so", variant):
        site.library(name, f"const char *build() {{ return {name!r}; }}".replace("'", '"'))
    site.module("pkg/_a.so", "const char *build(); auto x = build();", needs=["pkg/libmath.so"])
    real, wheel = site.real_bindings("import pkg._a"), site.wheel("pkg")
    assert real == {("pkg/_a.so", "_Z5buildv", variant)}
    assert predicted_bindings(wheel, "--import=pkg._a") == real
    assert verdicts(audit([wheel]), "note") == {("incomplete-analysis", "note")}
