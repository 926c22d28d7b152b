"""A repaired file works wherever it worked before, or `fix` says why it makes none."""

import pytest
from elftools.elf.elffile import ELFFile

from packaging_tool.commands.fix.edits import Edits, UnsafeRewriteError
from packaging_tool.commands.fix.proof import prove
from packaging_tool.commands.fix.rewriting import rewrite
from packaging_tool.inputs.folder import read_file
from tests import loaders
from tests.kit import TAG, Site, tool

WORKS = "static int twice(int n) { return 2 * n; } int (*volatile call)(int) = twice;"
WORKS += "int works(void) { return call(2) == 4; }"
NESTED = """
static __attribute__((noinline)) int apply(int (*volatile function)(int)) { return function(1); }
int works(int base) { int add(int n) { return n + base; } return apply(add) == 1 + base; }
"""
LONGER = Edits(search_paths=("$ORIGIN/a/folder/with/a/long/name",))


def rewritten(path, edits):
    target = path.with_name(f"new-{path.name}")
    rewrite(read_file(path, path.name), edits, path, target)
    return target


def repaired(wheels, tmp_path):
    result = tool("fix", *wheels, "--out", tmp_path / "out")
    return result, Site(tmp_path / "installed").install(*(tmp_path / "out").glob("*.whl"))


def code_of(path):
    with path.open("rb") as file:
        return ELFFile(file).get_section_by_name(".text").data()


def test_a_file_with_its_link_relocations_keeps_its_code(site):
    path = site.library("liba.so", WORKS, "-g", "-Wl,--emit-relocs", compiler="gcc")
    new = rewritten(path, LONGER)
    assert code_of(new) == code_of(path)
    assert loaders.glibc(site, loaders.THIS_GLIBC)(new)


@pytest.mark.parametrize("page", [4096, 65536])
def test_an_aarch64_file_still_loads_with_every_page_size(site, page):
    path = site.library("liba.so", WORKS, compiler=loaders.AARCH64)
    assert loaders.aarch64(site, page)(rewritten(path, LONGER))


def test_hiding_changes_only_the_symbols_entry(site):
    path = site.library("liba.so", WORKS, compiler="gcc")
    new = rewritten(path, Edits(hidden=frozenset(["call"])))
    assert sum(a != b for a, b in zip(path.read_bytes(), new.read_bytes(), strict=True)) == 1


@pytest.mark.parametrize("section", [".text", ".data", ".rela.dyn", ".dynsym"])
def test_the_proof_finds_a_byte_that_was_not_planned(site, section):
    path = site.library("liba.so", WORKS, compiler="gcc")
    new = rewritten(path, LONGER)
    with new.open("rb+") as file:
        header = ELFFile(file).get_section_by_name(section).header
        # In a table, that is the place or the size of the last entry.
        back = {".rela.dyn": 24, ".dynsym": 8, ".data": 0}.get(section, 1)
        file.seek(header.sh_offset + header.sh_size - back if back else header.sh_offset - 16)
        byte = file.read(1)[0]
        file.seek(-1, 1)
        file.write(bytes([byte ^ 8]))
    with pytest.raises(UnsafeRewriteError):
        prove(path, new, LONGER)


@pytest.mark.parametrize(("source", "is_repaired"), [(WORKS, True), (NESTED, False)])
def test_a_stack_is_cleared_only_if_no_code_runs_on_it(site, tmp_path, source, is_repaired):
    site.module("pkg/_m.so", source, "-Wl,-z,execstack", compiler="gcc")
    site.importing("pkg")
    result, installed = repaired([site.wheel("pkg")], tmp_path)
    assert (result.returncode, (installed / "pkg").exists()) == (int(not is_repaired), is_repaired)
    assert is_repaired or "-Wl,-z,noexecstack" in result.stdout


def two_builds(site):
    """`right.works()` is false once `left` is global."""
    for package, number in (("left", 1), ("right", 2)):
        source = (
            f"int table[{4 * number}] = {{{number}}}; int kernel_a(void) {{ return {number}; }}"
        )
        source += f"int check_{package}(void) {{ return table[0] + kernel_a() == {2 * number}; }}"
        source += "int works(void) { return check_right(); }" if package == "right" else ""
        site.library(f"{package}/lib{package}.so", source, "-O0", compiler="gcc")
    site.package("left", "import ctypes\nctypes.CDLL(__path__[0] + '/libleft.so', 258)")
    site.package("right", "import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/libright.so')")


def test_a_function_that_is_looked_up_by_a_computed_name_is_still_found(site, tmp_path):
    two_builds(site)
    for package in ("left", "right"):
        code = f"import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/lib{package}.so', 258)\n"
        site.package(package, code + "def get(name): return getattr(library, 'kernel_' + name)()")
    _, installed = repaired(site.wheels(), tmp_path)
    code = "import left, right; print(left.get('a'), right.get('a'), right.library.works())"
    assert installed.python(code).stdout == "1 2 1\n"


def test_hiding_holds_on_the_oldest_glibc_that_the_tag_promises(site, tmp_path):
    two_builds(site)
    loads, files = loaders.glibc(site, "2.17"), ["left/libleft.so", "right/libright.so"]
    assert not loads(*(site / name for name in files))
    wheels = [
        site.wheel(name, tag=TAG.replace("linux", "manylinux2014")) for name in ("left", "right")
    ]
    _, installed = repaired(wheels, tmp_path)
    assert loads(*(installed / name for name in files))


def test_a_folder_that_no_search_path_can_name_is_refused(site, tmp_path):
    site.library("pkg/a:b/libdep.so")
    site.module("pkg/_m.so", "", *site.unreachable("pkg/a:b/libdep.so"))
    site.importing("pkg")
    result, installed = repaired([site.wheel("pkg")], tmp_path)
    assert (result.returncode, list(installed.root.iterdir())) == (1, [])
