import random
import struct

import pytest

from packaging_tool.elf.code import x86_64


@pytest.mark.parametrize("seed", range(4))
def test_references_are_found_near_and_far(seed):
    """Against trying every place, in code that is mostly zeros and ones as displacements are."""
    rng, address = random.Random(seed), 0x40000
    code = bytearray(rng.choices(b"\0\0\xff\x01", k=200_000))
    target = address + rng.randrange(-70_000, 270_000)
    for place in [0, len(code) - 4, *rng.sample(range(8, len(code) - 8, 5), 300)]:
        struct.pack_into("<i", code, place, target - (address + place + 4))
    expected = [
        address + place
        for place in range(len(code) - 3)
        if address + place + 4 + struct.unpack_from("<i", code, place)[0] == target
    ]
    assert len(expected) >= 302
    assert list(x86_64.references(bytes(code), address, target)) == expected
