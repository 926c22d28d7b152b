import os
import random

import pytest
from elftools.elf.elffile import ELFFile

from packaging_tool import audit
from tests.kit import predicted_bindings

MODES = {"local": 0, "global": os.RTLD_GLOBAL, "deepbind": os.RTLD_DEEPBIND}
DEFINITIONS = [
    "extern int {0} __attribute__((weak));",
    "extern int {0} __attribute__((weak));",
    "int {0} = 1;",
    "__attribute__((weak)) int {0} = 1;",
    '__attribute__((visibility("protected"))) int {0} = 1;',
    '__attribute__((visibility("hidden"))) int {0} = 1;',
    "inline int {0} = 1;",  # UNIQUE
    "inline int {0} = 1;",
]
FLAGS = [[], [], ["-Wl,-Bsymbolic"], ["-Wl,-Bsymbolic-functions"], ["-s"], ["-fuse-ld=lld"]]


def assert_same(site, loads):
    calls = [f"ctypes.CDLL({str(site / name)!r}, {MODES[mode]})" for name, mode in loads]
    real = site.real_bindings("; ".join(["import ctypes", *calls]))
    assert predicted_bindings(site.root, *(f"--load={n}:{mode}" for n, mode in loads)) == real
    return real


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(site, seed):
    rng, built = random.Random(seed), []
    for number in range(rng.randint(3, 7)):
        names = rng.sample("abcdef", 4)
        source = "\n".join(rng.choice(DEFINITIONS).format(f"v_{name}") for name in names)
        function = rng.choice(["__attribute__((weak)) int f();", "int f() { return 1; }"])
        source += f"{function} int use{number}() {{ return f() + v_{' + v_'.join(names)}; }}"
        flags = [*rng.choice(FLAGS), f"-Wl,--{rng.choice(['enable', 'disable'])}-new-dtags"]
        flags += rng.choice([[], [], *([site.script(f"V{n} {{global: *;}};")] for n in (1, 2))])
        name = f"{rng.choice(['', 'deep/'])}lib{number}.so"
        site.library(
            name, source, *flags, needs=rng.sample(built, min(len(built), rng.randint(0, 3)))
        )
        built.append(name)
    assert_same(site, [(rng.choice(built), rng.choice([*MODES, "global"])) for _ in range(5)])


def test_a_long_global_scope(site):
    names = [f"lib{n}.so" for n in range(210)]
    for n, name in enumerate(names):
        source = f"int v{n}, v{n // 2}_2; extern int v{n // 3};"
        source += f"int *p{n}[] = {{&v{n // 3}, &v{n // 2}_2}};"
        site.library(name, source, compiler="gcc")
    assert len(assert_same(site, [(name, "global") for name in names])) == 314


@pytest.mark.parametrize(("tags", "found"), [("disable", True), ("enable", False)])
def test_rpath_is_inherited_and_runpath_is_not(site, tags, found):
    leaf = site.library("libs/libleaf.so", "int leaf;")
    site.library("libs/libmid.so", "extern int leaf; int *p = &leaf;", leaf)
    site.library("libtop.so", "", f"-Wl,--{tags}-new-dtags", needs=["libs/libmid.so"])
    assert (site.python("import ctypes; ctypes.CDLL('./libtop.so')").returncode == 0) == found
    assert bool(predicted_bindings(site.root, "--load=libtop.so")) == found


def test_a_loaded_soname_is_reused_before_any_search(site):
    for folder in ("one", "two"):
        site.library(f"{folder}/libdep.so", "int value;")
    site.library("two/libuser.so", "extern int value; int *p = &value;", needs=["two/libdep.so"])
    real = assert_same(site, [("one/libdep.so", "local"), ("two/libuser.so", "local")])
    assert real == {("two/libuser.so", "value", "one/libdep.so")}


def test_old_symbol_versions_serve_only_those_who_ask(site):
    source = 'extern "C" int old() { return 1; } __asm__(".symver old,f@V2");'
    site.library("libold.so", source, site.script("V1 {global: old;}; V2 {global: f;} V1;"))
    site.library("libnew.so", 'extern "C" int f() { return 2; }')
    site.library("libuser.so", 'extern "C" int f(); int x = f();', needs=["libnew.so"])
    real = assert_same(site, [("libold.so", "global"), ("libuser.so", "local")])
    assert real == {("libuser.so", "f", "libnew.so")}


@pytest.mark.parametrize("flags", [["-pie", "-fPIE"], ["-no-pie", "-fno-pic"]])
def test_programs_and_their_copy_relocations(site, flags):
    source = "int data = 1; int f() { return data; } void *taken() { return f; } int hook();"
    site.library("libx.so", source + "int g() { return hook(); }", compiler="gcc")
    main = "extern int data, f(); void *volatile p; int hook() { return 0; }"
    main += "int main() { p = f; return data - f(); }"
    site.program("main", main, *flags, needs=["libx.so"], compiler="gcc")
    real = site.real_bindings(command=[site / "main"])
    assert ("libx.so", "hook", "main") in real
    assert predicted_bindings(site.root, "--load=main") == real


def test_dependencies_of_a_folder_are_found_on_this_machine(site, tmp_path):
    outside = site.library("../outside/libout.so", "int hook(); int x = hook();")
    site.library("libin.so", "int hook() { return 0; }", needs=["../outside/libout.so"])
    assert not [one for one in audit([site.root]).findings if one.rule == "missing-dependency"]
    outside.unlink()
    assert [one.names for one in audit([site.root]).findings] == [("libout.so",)]


def test_a_protected_symbol_is_not_taken_over(site):
    source = "%s int value = %d; int *get_%s() { return &value; }"
    site.library("p/libfirst.so", source % ("", 1, "first"))
    site.library("p/libplain.so", source % ("", 2, "plain"))
    site.library("p/libkept.so", source % ("", 3, "kept"))
    # A linker resolves its own protected symbols, so only a patched file still asks for them.
    make_protected(site / "p/libkept.so", "value")
    site.module("p/_m.so", needs=["p/libfirst.so", "p/libplain.so", "p/libkept.so"])
    site.package("p", "from . import _m")
    real = site.real_bindings("import p")
    assert real == {("p/libplain.so", "value", "p/libfirst.so")}
    assert predicted_bindings(site.root, "--import", "p") == real


def make_protected(path, name):
    with path.open("rb+") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        index = [symbol.name for symbol in table.iter_symbols()].index(name)
        file.seek(table["sh_offset"] + index * table["sh_entsize"] + 5)
        file.write(b"\3")


@pytest.mark.parametrize(("tags", "variable_wins"), [("enable", True), ("disable", False)])
def test_the_library_path_comes_between_rpath_and_runpath(site, monkeypatch, tags, variable_wins):
    site.library("p/libdep.so", "void wanted() {}")
    site.library("elsewhere/libdep.so")
    source = "void wanted(); void use() { wanted(); }"
    site.module("p/_m.so", source, f"-Wl,--{tags}-new-dtags", needs=["p/libdep.so"])
    site.package("p", "from . import _m")
    real = site.python("import p", LD_LIBRARY_PATH=str(site / "elsewhere"))
    assert ("undefined symbol" in real.stderr) == variable_wins
    monkeypatch.setenv("LD_LIBRARY_PATH", str(site / "elsewhere"))
    assert audit([site / "p"]).fails() == variable_wins
