"""Time the audit beside its floor and its peers. Prints the table of `performance.md`."""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging_tool.inputs.build_trees.graph import LinkGraph

ROOT = Path(__file__).parents[1]
SCRIPT = (
    'unzip -qq -d "$2" "$1" "*.so*" && find "$2" -type f -print0'
    ' | xargs -0 nm -Djp --defined-only | LC_ALL=C sort | uniq -d; rm -r "$2"'
)
MODULE = "int data_{0}[8]; int *use_{0}(void) {{ return data_{0}; }}"
CLASHING = ("tensorflow-cpu==2.21.0", "triton==3.7.1")
RECORDED = ("scipy==1.17.1", "numpy==2.4.6", "pyarrow==27.0.0")
RECORDED_CODE = "import pyarrow.parquet, scipy.stats"

Command = Sequence[str | Path]


class Cost(NamedTuple):
    """The wall time and peak memory of one command."""

    seconds: float
    megabytes: float


def measure(command: Command) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def best(commands: Sequence[Command], rounds: int) -> list[Cost]:
    """Interleaved, so that a busy moment on the machine hits them all alike."""
    results = [[measure(command) for command in commands] for _ in range(rounds)]
    return [min(costs) for costs in zip(*results, strict=True)]


def download(pin: str) -> Path:
    folder = ROOT / "wheels/downloads" / pin
    if not list(folder.glob("*.whl")):
        options = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", "--abi=cp311"]
        subprocess.run(["pip", "download", "--quiet", *options, "-d", folder, pin], check=True)
    return next(folder.glob("*.whl"))


def compare(wheels: dict[str, Path], scratch: Path, rounds: int, auditwheel: bool) -> None:
    print("| Wheel | Audit | Memory | Floor | Script | auditwheel show | x floor | x script |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ratios = {}
    for pin, wheel in wheels.items():
        commands: list[Command] = [
            ["check-dup-symbols", wheel],
            [sys.executable, ROOT / "ci/inflate_floor.py", wheel],
            ["sh", "-c", SCRIPT, "sh", wheel, scratch / "unzipped"],
        ]
        ours, floor, script = best(commands, rounds)
        slow = f"{measure(['auditwheel', 'show', wheel]).seconds:.1f} s" if auditwheel else ""
        ratios[pin] = ours.seconds / floor.seconds, script.seconds / floor.seconds
        print(
            f"| {pin.replace('==', ' ')} | {ours.seconds:.2f} s | {ours.megabytes:.0f} MB "
            f"| {floor.seconds:.2f} s | {script.seconds:.2f} s | {slow} "
            f"| {ratios[pin][0]:.1f} | {ours.seconds / script.seconds:.2f} |",
            flush=True,
        )
    print("\n```text\ntime, in multiples of the floor")
    for pin, pair in ratios.items():
        for name, label, ratio in zip(
            (pin.partition("=")[0], ""), ("audit", "script"), pair, strict=True
        ):
            print(f"{name:15}{label:7}{'█' * round(8 * ratio)} {ratio:.1f}")
    print("```\n")


def many_modules(folder: Path, count: int, preamble: str) -> Path:
    """A package of distinct modules, each with 100 symbols, that `__init__` imports."""
    package = folder / f"{count}-{len(preamble)}" / "pkg"
    package.mkdir(parents=True)
    body = "\n".join(MODULE.format(f"m0000_{n}") for n in range(50)) + "void PyInit_m0000(void) {}"
    for number in range(count):
        name, built = f"m{number:04}", folder / f"m{number:04}.so"
        if not built.exists():
            words = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", str(built)]
            subprocess.run(words, input=body.replace("m0000", name), text=True, check=True)
        shutil.copy(built, package)
    imports = "".join(f"from . import m{number:04}\n" for number in range(count))
    (package / "__init__.py").write_text(preamble + imports)
    return package.parent


def scale(wheels: dict[str, Path], scratch: Path, rounds: int) -> None:
    modes = {"local": "", "global": "import sys\nsys.setdlopenflags(0x102)\n"}
    inputs = {
        f"{count:,} modules, {mode}": many_modules(scratch, count, preamble)
        for mode, preamble in modes.items()
        for count in (100, 1000)
    }
    inputs["site-packages of all the wheels above"] = site = scratch / "site-packages"
    for wheel in wheels.values():
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    print("| Input | Audit | Memory |\n|---|--:|--:|")
    for title, folder in inputs.items():
        (cost,) = best([["check-dup-symbols", folder]], rounds)
        print(f"| {title} | {cost.seconds:.2f} s | {cost.megabytes:.0f} MB |", flush=True)


def print_cost(title: str, cost: Cost, base: float) -> None:
    ratio = cost.seconds / base
    print(f"| {title} | {cost.seconds:.2f} s | {cost.megabytes:.0f} MB | {ratio:.2f} |", flush=True)


def together(wheels: list[Path], rounds: int) -> None:
    alone = best([["check-dup-symbols", wheel] for wheel in wheels], rounds)
    (cost,) = best([["check-dup-symbols", *wheels]], rounds)
    print_cost("The wheels above together, against their sum", cost, sum(c.seconds for c in alone))


def repair(scratch: Path, rounds: int) -> None:
    pair = list(map(download, CLASHING))
    commands: list[Command] = [
        ["check-dup-symbols", *pair],
        ["packaging-tool", "fix", *pair, "--out", scratch / "fixed"],
    ]
    commands += [["check-dup-symbols", wheel] for wheel in pair]
    both, fixing, *each = best(commands, rounds)
    alone = sum(cost.seconds for cost in each)
    print_cost("Audit of the clashing pair, against its two audits alone", both, alone)
    print_cost("`fix` of the pair, against its two audits alone", fixing, alone)


def recording(scratch: Path, rounds: int) -> None:
    """The trace tells the command's time from that of the analysis."""
    site, trace = scratch / "recorded", scratch / "trace.json"
    subprocess.run(["pip", "install", "--quiet", "--target", site, *RECORDED], check=True)
    command: Command = ["env", f"PYTHONPATH={site}", sys.executable, "-c", RECORDED_CODE]
    slowdowns, analysis = [], []
    for _ in range(10 * rounds):
        plain = measure(command)
        whole = measure(["packaging-tool", "run", "--trace", trace, "--", *command])
        events = json.loads(trace.read_text())["traceEvents"]
        seconds = next(event["dur"] for event in events if event["name"] == "command") / 1e6
        slowdowns.append((seconds / plain.seconds, Cost(seconds, plain.megabytes)))
        analysis.append(Cost(whole.seconds - seconds, whole.megabytes))
    (audit,) = best([["check-dup-symbols", site]], rounds)
    # A few percent are lost in the noise between two best times, but not in the median of pairs.
    ratio, logged = sorted(slowdowns)[len(slowdowns) // 2]
    print_cost("A command under `run`, against itself alone", logged, logged.seconds / ratio)
    print_cost("The rest of `run`, against an audit of its packages", min(analysis), audit.seconds)


def tree_reading(scratch: Path, rounds: int) -> None:
    """CMake writes the trees. Reading one needs nothing built."""
    seconds = []
    for count in (100, 1000):
        (root := scratch / f"tree-{count}").mkdir()
        (root / "a.c").write_text("int a;")
        lines = ["cmake_minimum_required(VERSION 3.24)", "project(p C)", "add_library(base a.c)"]
        for number in range(count):
            lines.append(f"add_library(t{number} SHARED a.c)")
            lines.append(f"target_link_libraries(t{number} PRIVATE base)")
        (root / "CMakeLists.txt").write_text("\n".join(lines))
        subprocess.run(["cmake", "-GNinja", "-Bb"], cwd=root, check=True, capture_output=True)
        read = functools.partial(LinkGraph, [root / "b"])
        seconds.append(min(timeit.repeat(read, number=1, repeat=3 * rounds)))
    few, many = seconds
    print(f"| Reading 1,000 CMake targets, against 100 | {many:.3f} s | | {many / few:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-auditwheel", action="store_true", help="it takes minutes")
    arguments = parser.parse_args()
    lines = (ROOT / "wheels/benchmark.txt").read_text().splitlines()
    wheels = {pin: download(pin) for pin in lines if not pin.startswith("#")}
    with tempfile.TemporaryDirectory() as scratch:
        compare(wheels, Path(scratch), arguments.rounds, not arguments.no_auditwheel)
        scale(wheels, Path(scratch), arguments.rounds)
        print("\n| Job | Time | Memory | Ratio |\n|---|--:|--:|--:|")
        together(list(wheels.values()), arguments.rounds)
        repair(Path(scratch), arguments.rounds)
        recording(Path(scratch), arguments.rounds)
        tree_reading(Path(scratch), arguments.rounds)


if __name__ == "__main__":
    main()
