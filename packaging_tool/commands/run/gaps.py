"""What a recording lacks."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging_tool.base.wording import some
from packaging_tool.inputs.model import Unread

from .log import Recorded
from .log_folder import still_running
from .program import Program
from .watching import Watch


def gaps_in_the_record(folder: Path, watch: Watch, logs: list[Recorded]) -> Iterator[Unread]:
    if watch.was_full:
        problem = "is cut off, since its folder filled up, so later loads are left out"
        yield Unread("the loader's log", problem, "set TMPDIR to a folder with more room", True)
    for pid in watch.without_a_log:
        problem = (
            "closed the descriptor of the loader's log: its later loads are left out, and if it "
            "reused that number, lines of the log went into its own file"
        )
        yield Unread(f"process {pid}", problem, "check its files, and `run` it directly", True)
    last_programs = {log.pid: log.started_with[0] for log in logs}
    for pid, program in watch.without_the_variables.items():
        # A program that only overwrites its environment, to set its title, is still recorded.
        if os.path.realpath(shutil.which(last_programs.get(pid, "")) or "") != program:
            problem = f"cleared its environment before it became {program}, which is left out"
            fix = "pass LD_DEBUG and LD_DEBUG_OUTPUT on, or `run` that program directly"
            yield Unread(f"process {pid}", problem, fix, True)
    if pids := still_running(folder):
        problem = "outlived the command, so its later loads are left out"
        yield Unread(f"process {some(pids)}", problem, f"remove {folder.parent} once it has ended")


def unread_files(processes: list[Program]) -> list[Unread]:
    missing = {path for process in processes for path, file in process.files.items() if not file}
    problem = "was loaded, but cannot be found or read any more, so it is left out"
    fix = "have the command keep the file, and name it by an absolute path"
    unread = [Unread(path, problem, fix, may_hide_an_error=True) for path in sorted(missing)]
    problem = "loads libraries into a namespace of their own, with `dlmopen`; those are left out"
    fix = "none needed: they cannot bind to the rest of the process"
    others = {
        process.log.started_with[0] for process in processes if process.log.has_other_namespaces
    }
    return unread + [Unread(name, problem, fix) for name in sorted(others)]
