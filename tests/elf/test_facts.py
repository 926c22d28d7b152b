import struct

import lief
import pytest

from packaging_tool.elf.file import read_elf
from packaging_tool.elf.pointers import Pointers
from tests.kit import succeed

SOURCE = """
extern int imported_data, imported_function(void);
int exported_data[3] = {1};
static int hidden_function(void) { return 2; }
__attribute__((weak)) int weak_function(void) { return 3; }
__attribute__((visibility("protected"))) int protected_function(void) { return 4; }
int use(void) { return imported_data + imported_function() + exported_data[0] + weak_function(); }
"""
TARGETS = ["x86_64", "i386", "aarch64", "aarch64_be", "armv7", "powerpc", "powerpc64", "mips"]


def read(path):
    return read_elf(path, path.stat().st_size)


def without_section_headers(path):
    data = bytearray(path.read_bytes())
    wide = data[4] == 2
    struct.pack_into("Q" if wide else "I", data, 40 if wide else 32, 0)
    struct.pack_into("HH", data, 60 if wide else 48, 0, 0)
    path.write_bytes(data)


def assert_agrees_with_lief(elf, binary):
    symbols = [symbol for symbol in binary.dynamic_symbols if symbol.name]
    shared = [symbol for symbol in symbols if symbol.binding != lief.ELF.Symbol.BINDING.LOCAL]
    ours = map(elf.symbols.definition, elf.symbols.exports)
    assert {(one.name, one.address, one.size, one.binding) for one in ours} == {
        (one.name, one.value, one.size, one.binding.value) for one in shared if one.shndx
    }
    assert list(elf.needed) == list(binary.libraries)


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
@pytest.mark.parametrize("target", TARGETS)
def test_any_class_byte_order_and_machine(site, target, hash_style):
    style = "sysv" if target == "mips" else hash_style  # MIPS has no GNU hash
    flags = [f"--target={target}-linux-gnu", "-nostdlib", "-fuse-ld=lld", "-s"]
    flags += [f"-Wl,--hash-style={style},-rpath,$ORIGIN/a:/b", site.script("V1 {global: *;};")]
    path = site.library("libx.so", SOURCE, *flags, compiler="clang")
    binary = lief.ELF.parse(path)
    without_section_headers(path)
    elf = read(path)
    assert_agrees_with_lief(elf, binary)
    assert (elf.soname, elf.runpath) == ("libx.so", ("$ORIGIN/a", "/b"))
    assert {"imported_data", "imported_function"} <= set(elf.symbols.imports)
    assert set(elf.symbols.interposable) == {"exported_data", "weak_function"}
    assert elf.symbols.protected == {"protected_function"}
    assert elf.symbols.definition("use").version == "V1"


def test_a_real_llvm_module_agrees_with_lief(aborting):
    path = aborting / "pkg/_a.so"
    elf, binary = read(path), lief.ELF.parse(path)
    assert_agrees_with_lief(elf, binary)
    relocations = [*binary.dynamic_relocations, *binary.pltgot_relocations]
    named = {one.symbol.name for one in relocations if one.has_symbol} - {""}
    assert {*elf.symbols.imports, *elf.symbols.interposable} == named


def test_programs_are_told_from_libraries(site):
    for name, flags in {"pie": ["-pie"], "fixed": ["-no-pie"], "static": ["-static"]}.items():
        assert read(site.program(name, "int main() {}", *flags, compiler="gcc")).is_program
    assert not read(site.library("tool", compiler="gcc")).is_program


def test_objects_and_debug_files_are_skipped(site):
    assert read(site.object("int x;")) is None
    for path in (
        site.library("libx.so", "int x;", "-g"),
        site.program("main", "int main(){}", "-no-pie"),
    ):
        succeed("objcopy", "--only-keep-debug", path, site / "x.debug")
        assert read(site / "x.debug") is None


@pytest.mark.parametrize("target", ["x86_64", "i386", "aarch64_be"])
def test_relocations_are_found_in_any_order(site, target):
    names = [f"v{n * 37 % 100}" for n in range(100)]
    source = "".join(f"extern int {name};" for name in names)
    source += "".join(f"struct {{ int *p; char gap[3000]; }} to_{n} = {{&{n}}};" for n in names)
    flags = [f"--target={target}-linux-gnu", "-nostdlib", "-fuse-ld=lld"]
    elf = read(site.library("liba.so", source, *flags, compiler="clang"))
    places = [elf.symbols.definition(f"to_{name}").address for name in names]
    assert [Pointers(elf).at(place).symbol.name for place in places] == names
    assert Pointers(elf).at(places[0] + 8) == (0, None)
