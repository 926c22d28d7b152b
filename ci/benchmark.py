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
RECORDED = ("scipy==1.17.1", "numpy==2.4.6")
RECORDED_CODE = "import scipy.optimize"
MUCH_PYTHON = "warp-lang==1.20.1"
DEPLOYED = ("opencv-python==5.1.0.95", "lightgbm==4.7.0", "pyodbc==5.5.0")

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


def print_row(job: str, cost: Cost, *bases: tuple[float, str]) -> None:
    ratios = "; ".join(f"{cost.seconds / seconds:.2f} x {name}" for seconds, name in bases)
    memory = f"{cost.megabytes:.0f} MB" if cost.megabytes else ""
    print(f"| {job} | {cost.seconds:.2f} s | {memory} | {ratios} |", flush=True)


def listed_wheels() -> dict[str, Path]:
    lines = (ROOT / "wheels/benchmark.txt").read_text().splitlines()
    return {pin.replace("==", " "): download(pin) for pin in lines if not pin.startswith("#")}


def audits(scratch: Path, rounds: int) -> None:
    wheels, total = listed_wheels(), 0.0
    for name, wheel in wheels.items():
        commands: list[Command] = [
            ["check-dup-symbols", wheel],
            [sys.executable, ROOT / "ci/inflate_floor.py", wheel],
            ["sh", "-c", SCRIPT, "sh", wheel, scratch / "unzipped"],
        ]
        ours, floor, script = best(commands, rounds)
        print_row(name, ours, (floor.seconds, "floor"), (script.seconds, "script"))
        total += ours.seconds
    (together,) = best([["check-dup-symbols", *wheels.values()]], rounds)
    print_row("Those wheels together", together, (total, "their sum"))


def auditwheel(scratch: Path, rounds: int) -> None:
    """It takes minutes, so it runs once."""
    for name, wheel in listed_wheels().items():
        ours, theirs = best([["check-dup-symbols", wheel], ["auditwheel", "show", wheel]], 1)
        print_row(name, ours, (theirs.seconds, "`auditwheel show`"))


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


def scale(scratch: Path, rounds: int) -> None:
    modes = {"local": "", "global": "import sys\nsys.setdlopenflags(0x102)\n"}
    for mode, preamble in modes.items():
        folders = [many_modules(scratch, count, preamble) for count in (100, 1000)]
        few, many = best([["check-dup-symbols", folder] for folder in folders], rounds)
        print_row(f"1,000 modules, {mode}", many, (few.seconds, "100 modules"))


def repair(scratch: Path, rounds: int) -> None:
    pair = list(map(download, CLASHING))
    commands: list[Command] = [
        ["check-dup-symbols", *pair],
        ["packaging-tool", "fix", *pair, "--out", scratch / "fixed"],
    ]
    commands += [["check-dup-symbols", wheel] for wheel in pair]
    both, fixing, *each = best(commands, rounds)
    alone = sum(cost.seconds for cost in each), "its two audits"
    print_row("The clashing pair", both, alone)
    print_row("`fix` of the pair", fixing, alone)


def by_name(scratch: Path, rounds: int) -> None:
    """The pair with its dependencies. The first run fills uv's cache."""
    named = ["check-dup-symbols", *(f"--package={pin}" for pin in CLASHING), "--format=json"]
    pins = json.loads(subprocess.run(named, capture_output=True, check=False).stdout)["packages"]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(scratch / "by-path")]
    subprocess.run(["pip", "download", *options, *pins], check=True)
    fetched, given = best([named, ["check-dup-symbols", scratch / "by-path"]], rounds)
    print_row(f"The pair by name, {len(pins)} packages", fetched, (given.seconds, "their paths"))


def recording(scratch: Path, rounds: int) -> None:
    """The trace tells the command's time from that of the analysis."""
    site, trace = install(RECORDED, scratch / "recorded"), scratch / "trace.json"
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
    print_row(f"`{RECORDED_CODE}` under `run`", logged, (logged.seconds / ratio, "alone"))
    print_row("The rest of that `run`", min(analysis), (audit.seconds, "its packages' audit"))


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
    print_row("Reading 1,000 CMake targets", Cost(many, 0), (few, "100 targets"))


def building(scratch: Path, rounds: int) -> None:
    """The example, with one source edited, and then with nothing to do."""
    project = scratch / "example"
    shutil.copytree(ROOT / "extensions", project, ignore=shutil.ignore_patterns("build"))
    build: Command = ["packaging-tool", "build", project]
    measure(build)
    edit: Command = [
        "sh",
        "-c",
        'echo >>"$0" && exec "$@"',
        project / "native/pywrap_core.cc",
        *build,
    ]
    edited, idle = best([edit, build], rounds)
    print_row("The example's build, with nothing to do", idle, (edited.seconds, "after an edit"))


def install(pins: Sequence[str], site: Path) -> Path:
    subprocess.run(["pip", "install", "--quiet", "--target", site, *pins], check=True)
    return site


def much_python(scratch: Path, rounds: int) -> None:
    """A package in which nearly all code may reach the loader."""
    (cost,) = best([["check-dup-symbols", install([MUCH_PYTHON], scratch / "much")]], rounds)
    print_row(f"{MUCH_PYTHON.replace('==', ' ')}, installed", cost)


def image(scratch: Path, rounds: int) -> None:
    """It needs root, debootstrap and umoci."""
    layout, root = scratch / "layout", scratch / "bundle/rootfs"
    name = f"{layout}:app"
    steps: list[Command] = [
        ["umoci", "init", "--layout", layout],
        ["umoci", "new", "--image", name],
        ["umoci", "unpack", "--image", name, root.parent],
        ["debootstrap", "--variant=minbase", "--include=python3", "bookworm", root],
    ]
    for step in steps:
        subprocess.run(step, check=True, capture_output=True)
    site = install(DEPLOYED, root / "usr/local/lib/python3.11/dist-packages")
    subprocess.run(["umoci", "repack", "--image", name, root.parent], check=True)
    layer = max(layout.glob("blobs/*/*"), key=lambda blob: blob.stat().st_size)
    commands: list[Command] = [
        ["check-dup-symbols", "--system", layout],
        ["gzip", "-dc", layer],
        ["check-dup-symbols", site],
    ]
    ours, *parts = best(commands, rounds)
    base = sum(cost.seconds for cost in parts), "`gzip -d` and its packages by path"
    print_row("An image of Debian with three packages", ours, base)


PARTS = (
    *(audits, auditwheel, scale, repair, by_name, recording),
    *(tree_reading, building, much_python, image),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parts = {part.__name__: part for part in PARTS}
    parser.add_argument(
        "--only", action="append", choices=parts, help="default: all but auditwheel"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("| Audit or job | Time | Memory | Ratio |\n|---|--:|--:|---|")
        for name in arguments.only or [name for name in parts if name != "auditwheel"]:
            parts[name](Path(scratch), arguments.rounds)


if __name__ == "__main__":
    main()
