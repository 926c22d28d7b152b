"""The least that any audit must do: inflate each ELF member once, on one core."""

import sys
import zipfile

from isal import isal_zlib

with zipfile.ZipFile(sys.argv[1]) as wheel, open(sys.argv[1], "rb") as file:
    for member in filter(lambda member: member.compress_type, wheel.infolist()):
        file.seek(member.header_offset)
        header = file.read(30)
        file.seek(sum(int.from_bytes(header[at : at + 2], "little") for at in (26, 28)), 1)
        inflater = isal_zlib.decompressobj(-15)
        if inflater.decompress(file.read(512))[:4] == b"\x7fELF":
            while not inflater.eof:
                inflater.decompress(file.read(1 << 18))
