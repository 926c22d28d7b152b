"""Damaged files get a report or a clear error: never another exception."""

import random
from collections import Counter

import pytest

from packaging_tool import PackagingToolError, audit
from packaging_tool.inputs.build_trees.archives import archive_index
from packaging_tool.inputs.build_trees.objects import read_objects
from tests.kit import GLOBAL, succeed

SOURCE = "#include <string>\ninline int shared = 1; std::string text = std::to_string(shared);"
VALUES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x01", b"\x80"]


def damaged(data, chance, regions):
    result = bytearray(data)
    for _ in range(chance.randint(1, 6)):
        position = chance.choice(chance.choice(regions)) % len(data)
        value = chance.choice([*VALUES, chance.randbytes(1)])
        result[position : position + len(value)] = value
    return result[: chance.randrange(len(data))] if chance.random() < 0.1 else result


def outcomes(path, read, regions, seed):
    data, chance, seen = path.read_bytes(), random.Random(seed), Counter()
    for _ in range(150):
        path.write_bytes(damaged(data, chance, regions))
        try:
            read()
            seen["read"] += 1
        except PackagingToolError as error:
            seen["refused" if path.name in str(error) else f"unnamed: {error}"] += 1
    return set(seen)


@pytest.mark.parametrize("seed", range(2))
def test_elf_files(site, seed):
    site.module("pkg/_a.so", SOURCE)
    path = site.module("pkg/_b.so", SOURCE, "-s", site.script("V1 { global: *; };"))
    site.package("pkg", f"{GLOBAL}from . import _a, _b")
    regions = [range(4, 700), range(700, 4000), range(-2600, -1700), range(path.stat().st_size)]
    rules = set()

    def read():
        rules.update(finding.rule for finding in audit([site.root]).findings)

    assert outcomes(path, read, regions, seed) <= {"read", "refused"}
    assert "unloadable-file" in rules


@pytest.mark.parametrize("seed", range(2))
def test_wheels(site, seed):
    site.module("pkg/_a.so", SOURCE)
    site.package("pkg", f"{GLOBAL}from . import _a")
    wheel = site.wheel("pkg")
    regions = [range(200), range(-450, 0), range(wheel.stat().st_size)]
    assert outcomes(wheel, lambda: audit([wheel]), regions, seed) == {"read", "refused"}


@pytest.mark.parametrize("seed", range(2))
def test_archives(site, seed):
    path = site / "libx.a"
    succeed("ar", "rcs", path, site.object("int x() { return 1; }"), site.object("int y;"))
    regions = [range(400), range(path.stat().st_size)]
    found = outcomes(path, lambda: (archive_index(path), read_objects(path)), regions, seed)
    assert found == {"read", "refused"}
