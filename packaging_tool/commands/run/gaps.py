"""What a recording lacks."""

from collections.abc import Iterator
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.base.wording import some
from packaging_tool.inputs.folder import read_file
from packaging_tool.inputs.model import Unread

from .command import Finished
from .program import Program


def gaps_in_the_record(finished: Finished) -> Iterator[Unread]:
    for program in finished.recorder.unrecorded_programs:
        if _is_static(program):
            yield Unread(program, "is a static program, so the loader has no log of it")
        else:
            problem = (
                "wrote no log of its loads, so it is left out: it was started with an environment "
                "of its own, or is setuid, or is not a 64-bit program for glibc"
            )
            fix = "pass LD_DEBUG and LD_DEBUG_OUTPUT on, or `run` that program directly"
            yield Unread(program, problem, fix, may_hide_an_error=True)
    for pid in sorted(finished.recorder.unreadable):
        problem = "does not let its memory be read, so its later loads are left out"
        yield Unread(f"process {pid}", problem, "`run` it directly", may_hide_an_error=True)
    if finished.still_running:
        problem = "outlived the command, so its later loads are left out"
        yield Unread(f"process {some(finished.still_running)}", problem)


def _is_static(program: str) -> bool:
    try:
        elf = read_file(Path(program), program)
    except InputError:
        return False
    return bool(elf and not elf.needed)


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
