"""Run ninja, and learn what it ran and why."""

import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base import tracing
from packaging_tool.base.errors import BuildError

from .ninja_file import Edge, compilation_database, ninja_text, write_if_changed

_EXPLANATION = "ninja explain: "
_NO_WORK = "ninja: no work to do"
_NOISE = (_NO_WORK, "ninja: build stopped")

Log = Callable[[str], None]


@dataclass(frozen=True)
class Job:
    """One command that ninja ran, and why."""

    edge: Edge
    start: float
    seconds: float
    reason: str


def run_ninja(
    ninja: str, folder: Path, edges: Sequence[Edge], options: list[str], log: Log
) -> list[Job]:
    write_if_changed(folder / "build.ninja", ninja_text(edges).encode())
    database = compilation_database(edges, folder.resolve())
    write_if_changed(folder / "compile_commands.json", database.encode())
    before, started = _log_entries(folder), time.perf_counter()
    explanations, failed = [], []
    with subprocess.Popen(
        [ninja, "-d", "explain", *options],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            for line in map(str.rstrip, process.stdout or ()):
                if line.startswith(_EXPLANATION):
                    explanations.append(line.removeprefix(_EXPLANATION))
                elif not line.startswith(_NOISE):
                    log(line)
                    failed += [
                        e.title
                        for e in edges
                        if line.startswith("FAILED") and line.endswith(e.output)
                    ]
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise BuildError(
            f"the build failed{f': {failed[0]}' if failed else ''}; see the output above"
        )
    # The log outlives a run and its clock restarts with each, so only a changed entry is news.
    after, jobs = _log_entries(folder), []
    for edge in edges:
        if (entry := after.get(edge.output)) and entry != before.get(edge.output):
            start, end = int(entry[0]) / 1000, int(entry[1]) / 1000
            jobs.append(Job(edge, started + start, end - start, _reason(edge, explanations)))
    _trace(jobs)
    return jobs


def has_no_work(ninja: str, folder: Path) -> bool:
    """By the ninja file that the last build left."""
    result = subprocess.run([ninja, "-n"], cwd=folder, capture_output=True, check=False)
    return result.stdout.startswith(_NO_WORK.encode())


def _log_entries(folder: Path) -> dict[str, list[str]]:
    path = folder / ".ninja_log"
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    rows = (line.split("\t") for line in text.splitlines())
    return {row[3]: row for row in rows if len(row) == 5}


def _reason(edge: Edge, explanations: list[str]) -> str:
    about = [text for text in explanations if edge.output in text and not text.endswith("is dirty")]
    # A header that is listed but absent is explained without naming the object.
    absent = [text for text in explanations if "phony edge" in text or "no in-edge" in text]
    dirty = [
        text for text in explanations if any(f"{name} is dirty" == text for name in edge.inputs)
    ]
    return next(iter(about + dirty + absent), "an input changed")


def _trace(jobs: list[Job]) -> None:
    free_from: list[float] = []
    for job in sorted(jobs, key=lambda job: job.start):
        slot = next(
            (n for n, end in enumerate(free_from) if end <= job.start + 1e-6), len(free_from)
        )
        free_from[slot : slot + 1] = [job.start + job.seconds]
        kind = "compile" if job.edge.rule in ("compile", "generate") else "link"
        args = {"target": job.edge.target, "file": job.edge.title.partition(" ")[2]}
        tracing.record(kind, f"job {slot + 1}", job.start, job.seconds, args)
