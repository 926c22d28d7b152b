"""`fix` on two libraries with one SONAME. LIEF reads back what our own code patched."""

import lief
import pytest

from packaging_tool import audit
from tests.kit import Site, tool


def bundling(site, versioned, opens=""):
    for package in ("left", "right"):
        flags = [site.script(f"{package.upper()} {{ global: *; }};")] * versioned
        site.library(f"{package}/libsolver.so.1", f"int {package}() {{ return 0; }}", *flags)
        user = f"int {package}(); static int x = {package}();"
        site.module(f"{package}/_m.so", user, needs=[f"{package}/libsolver.so.1"])
        site.package(package, f"from . import _m\n{opens}")
    assert site.python("import left, right").returncode == 1
    return site.wheels()


@pytest.mark.parametrize("versioned", [False, True])
def test_one_copy_gets_a_name_of_its_own(site, tmp_path, versioned):
    assert tool("fix", *bundling(site, versioned), "--out", tmp_path / "out").returncode == 0
    fixed = sorted((tmp_path / "out").iterdir())
    installed = Site(tmp_path / "installed").install(*fixed)
    for order in ("import left, right", "import right, left"):
        assert installed.python(order).returncode == 0
    assert not audit(fixed).fails()


def test_a_library_that_is_opened_by_name_is_not_renamed(site, tmp_path):
    wheels = bundling(site, False, "import ctypes\nctypes.CDLL('libsolver.so.1')")
    result = tool("fix", *wheels, "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)


def test_lief_sees_only_binding_and_visibility_change(mixing, mixing_wheels, tmp_path):
    assert tool("fix", *mixing_wheels, "--out", tmp_path / "out").returncode == 0
    installed = Site(tmp_path / "installed").install(*(tmp_path / "out").iterdir())
    changed = {}
    for name in ("left/_a.so", "right/_b.so"):
        before, after = (lief.ELF.parse(one / name) for one in (mixing, installed))
        for old, new in zip(before.dynamic_symbols, after.dynamic_symbols, strict=True):
            assert (old.name, old.value, old.size) == (new.name, new.value, new.size)
            if old.visibility != new.visibility:
                changed[new.name] = new.visibility
    assert changed == {"tiny_ops": lief.ELF.Symbol.VISIBILITY.HIDDEN}


def test_nor_is_one_whose_name_python_computes(site, tmp_path):
    opens = "import ctypes\ndef later(version):\n    ctypes.CDLL(f'libsolver.so.{version}')"
    result = tool("fix", *bundling(site, False, opens), "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)


def test_nor_is_one_whose_path_python_hands_out(site, tmp_path):
    opens = "def path(version=1):\n    return f'{__path__[0]}/libsolver.so.{version}'"
    result = tool("fix", *bundling(site, False, opens), "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)


def test_nor_is_one_whose_name_native_code_computes(site, tmp_path):
    source = """#include <dlfcn.h>
    #include <string>
    const char *volatile stem = "libsolver";
    void *later() { return dlopen((std::string(stem) + ".so.1").c_str(), RTLD_NOW); }"""
    for package in "left", "right":
        site.module(f"{package}/_opener.so", source)
    result = tool("fix", *bundling(site, False), "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)
