"""Take the loader's log from each process, and note the programs that write none."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging_tool.elf.header import MAGIC

from .seccomp import FIRST_LOG, Call, Kind, calls


class _Start(NamedTuple):
    """An `exec` after which no line of a log has come yet."""

    program: str
    before: str  # the program that the process ran until then


class Recorder:
    """Each process waits while we look at it, so none is too short-lived to be seen."""

    def __init__(self) -> None:
        # By the process that opened each. A forked child goes on writing to its parent's.
        self.logs: dict[int, bytearray] = {}
        self.folders = {os.getcwd(): None}  # that relative names may start from
        self.programs: dict[tuple[int, str], str] = {}  # by process and `argv[0]`
        self.arguments: dict[int, list[str]] = {}
        self.unreadable: set[int] = set()  # the processes that keep their memory from us
        self._starts: dict[int, _Start] = {}
        self._left_out: list[str] = []

    @property
    def unrecorded_programs(self) -> list[str]:
        return sorted({*self._left_out, *(start.program for start in self._starts.values())})

    def serve(self, listener: int, stop: int) -> None:
        for call in calls(listener, stop):
            if call.kind is Kind.WRITE:
                self._take_text(call)
            elif call.kind is Kind.EXECUTE:
                with suppress(OSError):
                    self._note_start(call)
                call.answer()
            elif call.opens_the_log():
                with suppress(OSError):
                    self._note_program(call.thread)
                call.answer(FIRST_LOG + call.thread)
            else:
                call.answer()

    def _take_text(self, call: Call) -> None:
        text = call.written()
        if text and b"dynamically loaded" in text:
            with suppress(OSError):
                self.folders[os.readlink(f"/proc/{call.thread}/cwd")] = None
        if not call.answer(len(text or b"")):
            return
        self._starts.pop(call.thread, None)
        if text is None:
            self.unreadable.add(call.thread)
        else:
            self.logs.setdefault(call.arguments[0] - FIRST_LOG, bytearray()).extend(text)

    def _note_start(self, call: Call) -> None:
        process = Path(f"/proc/{call.thread}")
        pid = int(re.findall(rb"\nTgid:\s*(\d+)", (process / "status").read_bytes())[0])
        running, earlier = os.readlink(process / "exe"), self._starts.pop(pid, None)
        if earlier and earlier.before != running:
            self._left_out.append(earlier.program)
        # A search of PATH tries many files that are not there.
        program = process / "cwd" / (call.path() or "")
        if program.is_file() and os.access(program, os.X_OK):
            with program.open("rb") as file:
                if file.read(len(MAGIC)).startswith((MAGIC, b"#!")):
                    self._starts[pid] = _Start(os.path.realpath(program), running)

    def _note_program(self, pid: int) -> None:
        process = Path(f"/proc/{pid}")
        self.folders[os.readlink(process / "cwd")] = None
        self.arguments[pid] = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        self.programs[pid, self.arguments[pid][0]] = os.readlink(process / "exe")
