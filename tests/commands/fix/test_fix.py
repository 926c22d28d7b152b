import csv
import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest

from packaging_tool import audit
from packaging_tool.cli.main import main
from tests.kit import (
    GLOBAL,
    OPTION,
    SCRIPTS,
    TAG,
    Site,
    digest,
    llvm_headers,
    pack,
    static_llvm,
    succeed,
    tool,
    verdicts,
)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {one.filename: (archive.read(one), one.external_attr) for one in archive.infolist()}


def fixed(wheels, tmp_path, *arguments):
    """The repaired wheels, installed, and the members that changed."""
    before = [wheel.read_bytes() for wheel in wheels]
    succeed(SCRIPTS / "packaging-tool", "fix", *wheels, "--out", tmp_path / "out", *arguments)
    assert [wheel.read_bytes() for wheel in wheels] == before
    written = [tmp_path / "out" / wheel.name for wheel in wheels]
    assert sorted((tmp_path / "out").iterdir()) == sorted(written)
    assert not audit(written).fails()
    changed = set()
    for old, new in zip(map(contents, wheels), map(contents, written), strict=True):
        (record,) = [name for name in new if name.endswith("/RECORD")]
        rows = {row[0]: row[1:] for row in csv.reader(new[record][0].decode().splitlines())}
        assert rows == {n: [digest(d), str(len(d))] for n, (d, _) in new.items()} | {
            record: ["", ""]
        }
        assert {name: mode for name, (_, mode) in old.items()} == {
            n: m for n, (_, m) in new.items()
        }
        changed |= {name for name in new if new[name] != old[name]} - {record}
    return Site(tmp_path / "installed").install(*written), changed


def test_two_copies_of_llvm_run_after_one_is_changed(aborting_wheel, tmp_path):
    site, (changed,) = fixed([aborting_wheel], tmp_path)
    assert site.python("import pkg").returncode == 0
    site.package("pkg", GLOBAL + "from . import _b, _a")
    succeed("strip", site / changed)
    assert site.python("import pkg").returncode == 0


def test_an_unknown_library_across_two_wheels(mixing_wheels, tmp_path):
    site, changed = fixed(mixing_wheels, tmp_path)
    assert len(changed) == 1
    assert site.python("import left, right").returncode == 0


def test_warnings_are_ended_only_on_request(site, aborting, tmp_path):
    site.copy_from(aborting).package("pkg", "from . import _a, _b")
    assert fixed([site.wheel("pkg")], tmp_path)[1] == set()
    installed, changed = fixed([site.wheel("pkg")], tmp_path, "--warnings")
    assert (len(changed), verdicts(audit([installed.root]))) == (2, set())
    assert installed.python("import pkg").returncode == 0


@pytest.fixture(scope="module")
def with_plugin(new_site):
    site = new_site()
    site.library("right/libcore.so", 'extern "C" int own_api() { return 7; }', *static_llvm())
    site.module("right/_b.so", OPTION % "fold", *llvm_headers(), needs=["right/libcore.so"])
    return site


def test_what_a_plugin_imports_stays_exported(site, with_plugin, aborting, tmp_path):
    site.copy_from(with_plugin).package("right", "from . import _b")
    site.module("left/_a.so", "", *static_llvm(), "-Wl,--exclude-libs,libLLVMSupport.a")
    site.package("left", f"{GLOBAL}from . import _a\nsys.setdlopenflags(2)")
    left, right = site.wheels()
    assert audit([left, right]).fails()
    installed, changed = fixed([right], tmp_path, "--with", left)
    code = "import ctypes, left, right; print(ctypes.CDLL('right/libcore.so').own_api())"
    assert (changed, installed.install(left).python(code).stdout) == ({"right/libcore.so"}, "7\n")
    symbols = succeed("readelf", "--dyn-syms", "-W", installed / "right/libcore.so")
    (borrowed,) = [line for line in symbols.splitlines() if "Option11addArgumentEv" in line]
    assert "GLOBAL DEFAULT" in borrowed


def test_what_cannot_be_repaired_gets_a_reason_and_no_output(site, with_plugin, tmp_path):
    site.copy_from(with_plugin).package("right", "from . import _a, _b")
    site.module("right/_a.so", OPTION % "fold", *llvm_headers(), needs=["right/libcore.so"])
    result = tool("fix", site.wheel("right"), "--out", tmp_path / "out")
    assert result.returncode == 1
    assert "'fold' is registered twice" in result.stdout
    assert "rename it" in result.stdout
    assert not (tmp_path / "out").exists()


def test_the_version_script_does_the_same_at_link_time(site, aborting, aborting_wheel, tmp_path):
    output = succeed(
        SCRIPTS / "packaging-tool", "fix", aborting_wheel, "--version-script", "--out", "out"
    )
    assert all(system in output for system in ("CMake", "setuptools", "Meson", "Bazel"))
    (script,) = (tmp_path / "out").iterdir()
    name = script.name.removesuffix(".map").replace(".", "/", 1)
    site.copy_from(aborting).module(
        name, OPTION % "x", *static_llvm(), f"-Wl,--version-script={script}"
    )
    assert site.python("import pkg").returncode == 0
    assert not audit([site.root]).fails()


def test_a_dry_run_writes_nothing(mixing_wheels, tmp_path):
    result = tool("fix", *mixing_wheels, "--dry-run", "--out", "out")
    assert (result.returncode, "made local" in result.stdout) == (0, True)
    assert not list(tmp_path.iterdir())


def test_inputs_are_never_overwritten(mixing_wheels):
    result = tool("fix", *mixing_wheels, "--out", mixing_wheels[0].parent)
    assert (result.returncode, "holds the input" in result.stderr) == (2, True)


@pytest.fixture
def untouched(mixing, tmp_path):
    """Wheels that take a moment to write; afterwards, nothing may be changed or left behind."""
    wheels = []
    for name in ("left", "right"):
        files = {f"{name}/{path.name}": path.read_bytes() for path in (mixing / name).iterdir()}
        wheels.append(
            pack(tmp_path / f"in/{name}-1-{TAG}.whl", files | {f"{name}/data": os.urandom(8 << 20)})
        )
    before = [wheel.read_bytes() for wheel in wheels]
    (tmp_path / "scratch").mkdir()
    yield wheels
    assert [wheel.read_bytes() for wheel in wheels] == before
    assert not [*tmp_path.glob("out/*"), *tmp_path.glob("scratch/*")]


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_fix(untouched, tmp_path, interruption):
    command = [SCRIPTS / "packaging-tool", "fix", *untouched, "--out", "out"]
    options = {
        "stderr": subprocess.PIPE,
        "text": True,
        "env": {"TMPDIR": str(tmp_path / "scratch")},
    }
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as process:
        next(line for line in process.stderr if line.startswith("writing"))
        process.send_signal(interruption)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 130


def test_an_interrupt_while_a_member_is_being_opened(untouched, tmp_path):
    script = (
        "import signal, sys, zipfile\n"
        "from packaging_tool.cli.main import main\n"
        "zipfile._ZipWriteFile.__enter__ = lambda _: signal.raise_signal(signal.SIGTERM)\n"
        "zipfile._ZipWriteFile.__del__ = lambda _: None\n"
        "sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "fix", *untouched, "--out", "out"]
    environment = {"TMPDIR": str(tmp_path / "scratch")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stderr.endswith("error: interrupted\n")
    assert (result.returncode, "Traceback" in result.stderr) == (130, False)


def test_no_room_to_stage_the_wheels(untouched, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    environment = {"TMPDIR": str(tmp_path / "scratch")}
    result = tool("fix", *untouched, "--out", "out", preexec_fn=limit, env=environment)
    assert (result.returncode, "File too large" in result.stderr) == (2, True)


def test_a_disk_that_fills_up_during_the_last_wheel(untouched, monkeypatch):
    copy = shutil.copyfile

    def fill_up(source, target):
        copy(source, target)
        if "right" in target.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copyfile", fill_up)
    assert main(["fix", *map(str, untouched), "--out", "out"]) == 2


def test_a_function_that_native_code_looks_up_stays_exported(site, tmp_path):
    source = "int table[%d]; int entry(void) { return table[0]; }"
    looks_up = """#include <dlfcn.h>
    #include <stdlib.h>
    __attribute__((visibility("hidden"))) void on_import(void) {
      if (!dlsym(dlopen("b/_m.so", RTLD_NOW), "entry")) abort();
    }"""
    site.module("a/_m.so", source % 2, compiler="gcc")
    site.module("b/_m.so", looks_up + source % 8, compiler="gcc")
    site.importing("a", is_global=True)
    site.importing("b")
    installed, changed = fixed(site.wheels(), tmp_path)
    assert (changed, installed.python("import a, b").returncode) == ({"b/_m.so"}, 0)
