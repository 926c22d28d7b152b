"""Change symbols' binding and visibility with LIEF."""

from pathlib import Path

from ..errors import PackagingToolError
from .seals import Seal


def rewrite(seal: Seal, source: Path, target: Path) -> None:
    import lief

    lief.logging.disable()
    # A reduced ParserConfig would be faster, but what LIEF then writes crashes.
    binary = lief.ELF.parse(source)
    if binary is None:
        raise PackagingToolError(f"{seal.file.name}: LIEF cannot read it")
    binding, visibility = lief.ELF.Symbol.BINDING, lief.ELF.Symbol.VISIBILITY
    for symbol in binary.dynamic_symbols:
        if not symbol.shndx:
            continue
        if symbol.name in seal.local:
            # Both: musl ignores visibility in a file that is already linked.
            symbol.binding, symbol.visibility = binding.LOCAL, visibility.HIDDEN
        elif symbol.name in seal.protected:
            symbol.visibility = visibility.PROTECTED
            if symbol.binding == binding.GNU_UNIQUE:
                symbol.binding = binding.WEAK
    # `Binary.write` reports no error when the disk is full.
    target.write_bytes(binary.write_to_bytes())
