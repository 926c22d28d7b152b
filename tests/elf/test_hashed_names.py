import random

from packaging_tool.elf.names import HashedNames, common, gnu_hash
from packaging_tool.elf.symbols import HASHED_FROM
from packaging_tool.known.catalogue import matching
from tests.elf.test_facts import read
from tests.kit import predicted_bindings


def test_the_hash_of_names_of_any_length():
    rng = random.Random(1)
    for length in (0, 1, 7, 999, 1000, 1001, 5000):
        name, expected = "".join(rng.choices("abz_09é", k=length)), 5381
        for byte in name.encode():
            expected = (expected * 33 + byte) % 2**32
        assert gnu_hash(name) == expected


def test_large_tables_bind_as_the_loader_does(site):
    def library(name, numbers, extra):
        names = [*(f"v{n}" for n in numbers), extra]
        source = "".join(f"int {one} = 1;" for one in names)
        source += f"void *{name}_uses[] = {{{','.join(f'&{one}' for one in names[::-7])}}};"
        return read(site.library(f"lib{name}.so", source, "-O0", compiler="gcc"))

    # "Ez" and "FY" have one hash, and must not be taken for each other.
    first = library("a", range(HASHED_FROM + 10), "Ez")
    second = library("b", range(HASHED_FROM - 500, 2 * HASHED_FROM), "FY")
    site.library(
        "libc1.so", "extern int v3, FY; int v9; int *p[] = {&v3, &FY, &v9};", compiler="gcc"
    )
    assert isinstance(first.symbols.exports, HashedNames)
    assert len(common(first.symbols.exports, second.symbols.exports)) == 510
    assert len(common(second.symbols.exports, first.symbols.exports)) == 510
    assert sorted(matching(r"v7\d$ | E", first.symbols.exports)) == [
        "Ez",
        *(f"v7{n}" for n in range(10)),
    ]
    names = ("liba.so", "libb.so", "libc1.so")
    real = site.real_bindings(f"import ctypes; [ctypes.CDLL('./' + n, 256) for n in {names}]")
    assert predicted_bindings(site.root, *(f"--load={name}:global" for name in names)) == real
    assert len(real) > 70
