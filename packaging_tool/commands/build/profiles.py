"""Profile-guided optimisation, with GCC or Clang."""

from pathlib import Path

from .toolchain import Toolchain, output_of, program


def instrumenting_flags(folder: Path) -> list[str]:
    return [f"-fprofile-generate={folder}", "-fprofile-update=atomic"]


def optimising_flags(toolchain: Toolchain, folder: Path, profiles: list[Path]) -> list[str]:
    if not toolchain.is_clang:
        return [f"-fprofile-use={folder}", "-fprofile-correction", "-Wno-missing-profile"]
    name = output_of([*toolchain.cxx, "-print-prog-name=llvm-profdata"])
    merger, merged = program([name], "for Clang's profiles", "llvm"), folder / "merged.profdata"
    output_of([*merger, "merge", "-o", str(merged), *map(str, profiles)])
    return [f"-fprofile-use={merged}", "-Wno-profile-instr-unprofiled"]
