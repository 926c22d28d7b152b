"""What was not followed is reported, as loudly as it matters, with a command that works."""

import shlex
import sys

import pytest

from packaging_tool import audit
from tests.kit import OPTION, only, pack, static_llvm, tool, verdicts

OPENS = '#include <dlfcn.h>\nstatic void *handle = dlopen("libz.so.1", RTLD_NOW | %s);'
FLAG = '#include <gflags/gflags.h>\nDEFINE_int32(twice, 1, "help");'
LATE_FLAG = """#include <gflags/gflags.h>
static int value, usual;
static void add() { new gflags::FlagRegisterer("twice", "", __FILE__, &value, &usual); }
static void (*volatile pointer)() = add;"""
THROUGH_A_POINTER = "__attribute__((constructor)) static void start() { pointer(); }"
THROUGH_A_TABLE = """static void (*volatile table[2])() = {add}; static volatile int which;
__attribute__((constructor)) static void start() { table[which](); }"""
COMPUTED_FLAG = """#include <cstdlib>
#include <gflags/gflags.h>
static int value, usual;
static gflags::FlagRegisterer flag(getenv("LD_BIND_NOW"), "", __FILE__, &value, &usual);"""


@pytest.mark.parametrize(
    ("mode", "exporter", "severity"),
    [
        ("RTLD_GLOBAL", "p", "warning"),
        ("RTLD_LOCAL", "p", "note"),
        ("RTLD_GLOBAL", "other", "note"),
    ],
)
def test_a_native_load_matters_if_it_may_expose_a_copy(site, mode, exporter, severity):
    site.module("p/_m.so", OPENS % mode)
    site.library(f"{exporter}/libx.so", OPTION % "a", *static_llvm("support"))
    assert only(audit(site.wheels()), "incomplete-analysis").severity == severity


def test_a_neighbours_native_load_is_not_reported(site):
    site.module("other/_m.so", OPENS % "RTLD_GLOBAL")
    site.module("p/_m.so")
    assert audit([site.wheel("p")], neighbours=[site.wheel("other")]).findings == ()


@pytest.mark.parametrize(
    ("file", "module"), [("p/sub/_m.so", "p"), ("p.libs/libx.so", "p"), ("top.so", "top")]
)
def test_the_command_that_records_a_native_load_runs(site, file, module):
    site.module(file, OPENS % "RTLD_LOCAL")
    site.package("p")
    fix = only(audit([site.root]), "incomplete-analysis").fix
    _, *words = shlex.split(fix.split("`")[1])
    assert words == ["run", "--", "python", "-c", f"import {module}"]
    assert tool("run", "--", sys.executable, *words[3:], cwd=site.root).returncode == 0


def test_no_import_is_made_up_for_a_folder_that_is_no_package(site):
    site.library("some-data/libx.so", OPENS % "RTLD_LOCAL")
    assert "import" not in only(audit([site.root]), "incomplete-analysis").fix


@pytest.mark.parametrize(
    ("source", "severity"), [("p/x.py", "warning"), ("x.py", "warning"), ("pure/x.py", "note")]
)
def test_source_that_does_not_parse_matters_beside_native_files(site, source, severity):
    site.module("p/_m.so")
    site.write(source, "import sys\nsys.setdlopenflags(258\n")
    assert "SyntaxError" in site.execute(sys.executable, source).stderr
    assert only(audit([site.root]), "incomplete-analysis").severity == severity


@pytest.mark.parametrize(
    ("source", "flags", "severity", "words"),
    [
        (FLAG, ["-mcmodel=large"], "warning", "cannot be traced"),
        (FLAG, ["-mcmodel=large", "-O0"], "warning", "cannot be traced"),
        (FLAG, ["-mindirect-branch=thunk", "-fno-plt"], "warning", "cannot be traced"),
        (LATE_FLAG + THROUGH_A_POINTER, [], "warning", "cannot be traced"),
        (LATE_FLAG + THROUGH_A_POINTER, ["-O0"], "warning", "cannot be traced"),
        (LATE_FLAG + THROUGH_A_TABLE, [], "warning", "cannot be traced"),
        (COMPUTED_FLAG, [], "note", "registers a name that cannot be read"),
    ],
    ids=["large", "large -O0", "retpoline", "pointer", "pointer -O0", "table", "computed name"],
)
def test_an_abort_that_cannot_be_read_is_not_passed_in_silence(
    site, source, flags, severity, words
):
    for module in "_a", "_b":
        site.module(f"p/{module}.so", source, *flags, "-lgflags")
    site.importing("p", "_a, _b")
    assert "flag '" in site.python("import p").stderr
    finding = only(audit([site.root]), "incomplete-analysis")
    assert (finding.severity, words in finding.message) == (severity, True)
    site.module("../mine/_m.so")
    assert audit([site / "../mine"], neighbours=[site.root]).findings == ()


def test_a_wheel_for_another_system_is_a_note(site, tmp_path):
    site.module("p/_m.so")
    other = pack(tmp_path / "p-1.0-cp311-cp311-win_amd64.whl", {"p/_m.pyd": b"MZ"})
    assert not verdicts(audit([site.wheel("p"), other]))


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_registration_that_start_up_never_reaches_is_no_gap(site, flags):
    for module in "_a", "_b":
        site.module(f"p/{module}.so", LATE_FLAG + "void later() { pointer(); }", *flags, "-lgflags")
    site.importing("p", "_a, _b")
    assert site.python("import p").returncode == 0
    assert not verdicts(audit([site.root]))
