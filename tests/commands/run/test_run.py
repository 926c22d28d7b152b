"""`packaging-tool run`, on processes that really load, fork and crash."""

import os
import sys
import zlib

import pytest

from packaging_tool.commands.run import files as real_files
from packaging_tool.commands.run.command import run_logged
from packaging_tool.commands.run.explaining import simulator_for
from packaging_tool.commands.run.log import read_logs
from packaging_tool.commands.run.resolving import resolve
from packaging_tool.model.scenarios.recorded import recorded
from tests.commands.run.recording import explained
from tests.kit import GLOBAL, OPTION, Site, run, static_llvm, succeed, tool

TABLE = "int table[4] = {%d}; int %s(void) { return table[0]; }"


def test_an_abort_is_explained(aborting):
    result, (error,), _ = explained(aborting, sys.executable, "-c", "import pkg")
    assert (result.returncode, "registered more than once" in result.stderr) == (1, True)
    assert error["rule"] == "registered-twice"
    assert [os.path.basename(name) for name in error["files"]] == ["_a.so", "_b.so"]


def test_a_crash_in_a_child_is_explained_and_its_safe_order_works(mixing, mixing_wheels, site):
    site.install(*mixing_wheels)
    line = f"{sys.executable} -c 'import left, right'; true"
    _, (error,), data = explained(site, "sh", "-c", line)
    assert (error["rule"], len(data["processes"])) == ("mixed-copies", 2)
    assert site.python("; ".join(error["safe_order"])).returncode == 0


def test_the_commands_streams_and_status_are_its_own():
    result = tool("run", "--", "sh", "-c", "cat; exit 7", input="text")
    assert (result.returncode, result.stdout) == (7, "text")


def test_a_crash_without_a_clash_blames_nobody():
    result = tool("run", "--", sys.executable, "-c", "import os; os.abort()")
    assert (result.returncode, "no symbol clash explains" in result.stderr.lower()) == (134, True)


def test_a_command_that_leaves_no_record_is_no_pass(site):
    result = tool("run", "--", site.program("static", "int main() {}", "-static"))
    assert (result.returncode, "left no record" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "loads",
    [
        "CDLL('./liba.so', 0x100); CDLL('./libb.so'); CDLL('./libc2.so', 8)",
        "CDLL('./liba.so'); CDLL('./libb.so'); CDLL('./liba.so', 0x100); CDLL('./libc2.so')",
        "dlclose(dlopen('./libu.so', 0x102)); CDLL('./libb.so', 0x100); CDLL('./libc2.so')",
    ],
    ids=["deepbind", "promotion", "dlclose"],
)
def test_modelled_bindings_are_those_of_the_same_run(site, monkeypatch, loads):
    for number, name in enumerate(("a", "b", "c2", "u")):
        site.library(f"lib{name}.so", TABLE % (number, f"in_{name}"), compiler="gcc")
    code = f"from ctypes import CDLL; from _ctypes import dlopen, dlclose; {loads}"
    monkeypatch.chdir(site.root)
    command = [sys.executable, "-c", code]
    finished = run_logged(command)
    files = real_files.Files(finished.recorder.folders, command)
    recording, _ = resolve(read_logs(finished.recorder.logs.values())[0], files)
    scenarios = recorded(simulator_for(files), recording)
    modelled = {
        (file.file_name, name, provider.file_name)
        for file in scenarios.loaded
        for provider, names in scenarios.loading(file)[0]
        .process.objects[file]
        .bindings.foreign.items()
        for name in names
        if (site / file.file_name).exists() and (site / provider.file_name).exists()
    }
    real_files.forget()
    assert modelled == site.real_bindings(code) != set()


def test_logs_are_removed(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    succeed("env", f"TMPDIR={scratch}", tool("--help").args[0], "run", "--", "true")
    assert list(scratch.iterdir()) == []


@pytest.fixture
def surviving(site):
    """Two builds of a table, which mix without a crash."""
    for package, size in (("base", 4), ("app", 8)):
        source = f"int table[{size}]; int api(void) {{ return table[0]; }}"
        site.module(f"{package}/_m.so", source, compiler="gcc")
    site.package("base", f"{GLOBAL}from . import _m\nsys.setdlopenflags(os.RTLD_NOW)")
    site.package("app", "import base\nfrom . import _m")
    return site


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("import app", "warning"),
        ("import os, app", "warning"),
        ("import base, app", "error"),
        ("import script", "error"),
        ("import ctypes; ctypes.CDLL('./libloose.so', 256); import app._m", "error"),
    ],
)
def test_a_mix_that_one_import_brings_about_is_a_warning(surviving, code, severity):
    surviving.write("script.py", "import base, app")
    surviving.library("libloose.so", "int table[2];", compiler="gcc")
    _, _, data = explained(surviving, sys.executable, "-c", code)
    assert data["processes"][0]["status"] == 0
    assert data["findings"][0]["rule"] == "mixed-copies"
    assert data["findings"][0]["severity"] == severity


@pytest.mark.parametrize(
    ("code", "severity", "steps"),
    [("import p", "warning", "`import p`"), ("import p, zlib", "error", "`import p; import zlib`")],
)
def test_pythons_own_modules_are_named_as_imports(site, code, severity, steps):
    if "libz.so.1" not in run("ldd", getattr(zlib, "__file__", "")).stdout:
        pytest.skip("this Python has zlib built in")
    source = "int deflateEnd(void *stream) { return 0; }"
    site.module("p/_m.so", source, "-Wl,--no-as-needed", "-lz", compiler="gcc")
    site.package("p", "from . import _m\nimport zlib")
    site.write("other.py")
    _, _, data = explained(site, sys.executable, "-S", "-c", f"import other; {code}")
    finding = data["findings"][0]
    assert (finding["rule"], finding["severity"]) == ("captured-library", severity)
    assert steps in finding["message"]


def test_advice_keeps_what_the_package_looks_up(surviving):
    surviving.write("app/handle.py", "import ctypes, app\nlibrary = ctypes.CDLL(app._m.__file__)")
    surviving.write("app/use.py", "from .handle import library\nlibrary.api()")
    _, (error,), _ = explained(surviving, sys.executable, "-c", "import base, app")
    source = "int table[8]; int api(void) { return table[0]; }"
    script = surviving.script(error["fix"].split("`")[1])
    surviving.module("app/_m.so", source, script, compiler="gcc")
    result, errors, _ = explained(surviving, sys.executable, "-c", "import base, app.use")
    assert (result.returncode, errors) == (0, [])


def test_a_run_is_not_warned_of_neighbours_that_it_did_not_have(site):
    opens = '#include <dlfcn.h>\nstatic void *handle = dlopen("libz.so.1", RTLD_NOW);'
    site.module("m.so", OPTION % "a" + opens, *static_llvm("support"))
    result, _, data = explained(site, sys.executable, "-c", "import m")
    assert (result.returncode, data["findings"]) == (0, [])


def test_a_missing_library_is_explained_by_the_copy_that_was_not_found(site):
    site.library("p/lib/libdep.so")
    site.module("p/_m.so", "", *site.unreachable("p/lib/libdep.so"))
    site.importing("p")
    _, (error,), _ = explained(site, sys.executable, "-c", "import p")
    assert "$ORIGIN/lib" in error["fix"]


def test_a_system_library_that_a_wheels_copy_starves(site):
    site.library("../usr/libbase.so.1", "void newer() {}")
    user = "void newer(); void (*kept)() = newer;"
    system = site.library("../usr/libuser.so.1", user, needs=["../usr/libbase.so.1"])
    site.library("p/libbase.so.1")
    site.module("p/_m.so", needs=["p/libbase.so.1"])
    site.importing("p")
    code = f"import ctypes, p; ctypes.CDLL({str(system)!r})"
    result, (error,), _ = explained(site, sys.executable, "-c", code)
    assert ("undefined symbol" in result.stderr, "a SONAME of its own" in error["fix"]) == (
        True,
        True,
    )


def test_every_missing_library_is_named(site):
    names = ["libfirst.so", "libsecond.so"]
    for name in names:
        site.library(name)
    site.module("m.so", needs=names)
    for name in names:
        (site / name).unlink()
    _, _, data = explained(site, sys.executable, "-c", "import m")
    assert {name for finding in data["findings"] for name in finding["names"]} >= set(names)


def test_no_order_is_advised_where_the_other_order_fails_too(site):
    for package in ("left", "right"):
        site.library(f"{package}/libcore.so.1", f"void of_{package}() {{}}")
        user = f"void of_{package}(); void (*kept)() = of_{package};"
        site.module(f"{package}/_m.so", user, needs=[f"{package}/libcore.so.1"])
        site.importing(package)
    installed = Site(site.root.parent / "installed").install(*site.wheels())
    assert installed.python("import right, left").returncode
    _, (error,), _ = explained(installed, sys.executable, "-c", "import left, right")
    assert (error["rule"], error["safe_order"]) == ("soname-clash", [])
