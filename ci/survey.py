"""Compare the tool with real imports of published packages. This runs their code."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import survey_breaks
import survey_imports
import survey_pairs
import survey_rewrites
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
SITES = (ROOT / "wheels/survey").resolve()  # as /proc/self/maps spells it
MODES = {
    "imports": survey_imports.survey,
    "breaks": survey_breaks.survey,
    "rewrites": survey_rewrites.survey,
}


def install(requirements: Path) -> Path:
    site = SITES / requirements.stem
    options = ["--quiet", "--only-binary=:all:", "--python", sys.executable]
    subprocess.run(
        [find_uv_bin(), "pip", "sync", *options, "--target", site, requirements], check=True
    )
    return site


def disagreements_of(mode: str, lists: list[Path], only: list[str]) -> list[str]:
    if mode == "pairs":
        return survey_pairs.survey(only)
    sites = list(map(install, lists or sorted(ROOT.glob("ci/survey-lists/*.txt"))))
    # Hard links need the same file system.
    with tempfile.TemporaryDirectory(dir=SITES) as scratch:
        tempfile.tempdir = scratch
        return MODES[mode](sites, only)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", nargs="*", type=Path, help="default: ci/survey-lists/*.txt")
    parser.add_argument("--mode", choices=[*MODES, "pairs"], default="imports")
    parser.add_argument("--only", action="append", default=[], metavar="PACKAGE")
    arguments = parser.parse_args()
    disagreements = disagreements_of(arguments.mode, arguments.lists, arguments.only)
    for text in disagreements:
        print(" ".join(text.split())[:400])
    return int(bool(disagreements))


if __name__ == "__main__":
    sys.exit(main())
