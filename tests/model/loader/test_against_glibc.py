import os
import random
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from packaging_tool import audit
from tests.kit import make_symbolic, predicted_bindings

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


def test_a_long_global_scope_with_a_programs_stub(site):
    names = [f"lib{n}.so" for n in range(210)]
    filler = site.link("filler.so", [site.object("")], "-shared")
    for name in names:
        shutil.copy(filler, site / name)
    filler.unlink()
    site.library("libdep.so", "int f() { return 0; } void *own() { return (void *)f; }")
    main = "int f(); void *own(); int main() { return own() != f; }"
    flags = ["-fno-pic", "-no-pie", "-Wl,--no-as-needed", f"-L{site.root}"]
    program = site.program("tool", main, *flags, *(f"-l:{n}" for n in names), needs=["libdep.so"])
    real = site.real_bindings(command=[program])
    assert ("libdep.so", "_Z1fv", "tool") in real
    assert predicted_bindings(site.root, "--load=tool") == real


def test_a_file_that_is_marked_symbolic_is_searched_first(site):
    source = "int value; int *get_%s() { return &value; }"
    site.library("libfirst.so", source % "first")
    marked = site.library("libmarked.so", source % "marked", "-Wl,-z,origin")
    assert assert_same(site, [("libfirst.so", "global"), ("libmarked.so", "local")])
    make_symbolic(marked)
    assert not assert_same(site, [("libfirst.so", "global"), ("libmarked.so", "local")])


def test_an_old_version_of_a_programs_variable_is_told_from_the_default(site):
    site.library("libv1.so", "int data = 1;", site.script("V1 { *; };"), compiler="gcc")
    user = "int data = 2; int *get(void) { return &data; }"
    site.library("libv2.so", user, site.script("V2 { *; };"), compiler="gcc")
    main = "extern int data; int main() { return data - 1; }"
    options = {"needs": ["libv1.so", "libv2.so"], "compiler": "gcc"}
    program = site.program("main", main, "-fno-pic", "-no-pie", **options)
    real = site.real_bindings(command=[program])
    assert real == {("main", "data", "libv1.so")}
    assert predicted_bindings(site.root, "--load=main") == real


def test_versions_of_one_family_are_still_two_versions(site):
    site.library("libother.so", "int f() { return 1; }", site.script("V_1 { *; };"))
    site.library("libown.so", "int f() { return 2; }", site.script("V_2 { *; };"))
    site.library("libuser.so", "int f(); int x = f();", needs=["libown.so"])
    real = assert_same(site, [("libother.so", "global"), ("libuser.so", "local")])
    assert real == {("libuser.so", "_Z1fv", "libown.so")}


def test_libraries_may_need_each_other(site):
    site.library("liba.so", "int a;")
    site.library("libb.so", "extern int a; int b, *p = &a;", needs=["liba.so"])
    site.library("liba.so", "extern int b; int a, *q = &b;", needs=["libb.so"])
    assert len(assert_same(site, [("liba.so", "local")])) == 2


def test_a_failed_load_leaves_no_name_behind_and_takes_none_away(site):
    for folder in "abc":
        site.library(f"p/{folder}/libdep.so", "int value;")
        site.library(f"p/{folder}/libkept.so", "int kept;")
    uses = "extern int value, kept; int *p[] = {&value, &kept};"
    site.module("p/_a.so", needs=["p/a/libkept.so"])
    absent = "void absent(); void (*f)() = absent;"
    site.module("p/_b.so", absent, needs=["p/b/libdep.so"])
    site.module("p/_c.so", uses, needs=["p/c/libdep.so", "p/c/libkept.so"])
    code = "from . import _a\ntry: from . import _b\nexcept ImportError: pass\nfrom . import _c"
    site.package("p", code)
    real = site.real_bindings("import p")
    assert {target for _, _, target in real} == {"p/c/libdep.so", "p/a/libkept.so"}
    assert predicted_bindings(site.root, "--import=p") == real


def test_a_failed_load_keeps_the_unique_objects_of_others(site):
    site.module("p/_a.so", "inline int kept; int *in_a = &kept;")
    site.module("p/_b.so", "void absent(); void (*f)() = absent;")
    site.module("p/_c.so", "inline int kept; int *in_c = &kept;")
    code = "from . import _a\ntry: from . import _b\nexcept ImportError: pass\nfrom . import _c"
    site.package("p", code)
    real = site.real_bindings("import p")
    assert real == {("p/_c.so", "kept", "p/_a.so")}
    assert predicted_bindings(site.root, "--import=p") == real
