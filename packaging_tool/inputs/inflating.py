"""Read the members of many wheels on all cores."""

import os
import queue
import threading
import zipfile
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from .model import Input, Progress, is_python
from .wheel import add_binary, read_member

_USEFUL_THREADS = 4  # one thread parses all that they inflate, so more gain nothing
_BUFFER = 1 << 16
_HELD_SOURCE_BYTES = 60 << 20  # bytes; the rest is inflated whenever it is needed

Member = tuple[Input, zipfile.ZipInfo]
_Inflated = tuple[Input, zipfile.ZipInfo, Path | None]


class MemberReader:
    """Helpers only inflate large members, which hardly needs the interpreter lock."""

    def __init__(
        self, members: list[Member], scratch: Path, progress: Progress | None, whole: bool
    ) -> None:
        self._scratch, self._progress, self._whole = scratch, progress, whole
        # Small ones keep their order in the file, so that one read serves many.
        self._small = [pair for pair in members if pair[1].compress_size < _BUFFER]
        large = (pair for pair in members if pair[1].compress_size >= _BUFFER)
        self._large = deque(sorted(large, key=lambda pair: pair[1].compress_size))
        self._done, self._total = 0, sum(member.compress_size for _, member in members)
        sizes = (member.file_size for _, member in members if is_python(member.filename))
        self._holds = sum(sizes) <= _HELD_SOURCE_BYTES
        # None says that a helper has finished.
        self._from_helpers = queue.SimpleQueue[_Inflated | BaseException | None]()

    def read(self) -> None:
        count = min(os.cpu_count() or 1, _USEFUL_THREADS) if self._total > 1 << 20 else 1
        helpers = [
            threading.Thread(target=self._help, name=f"worker {number}")
            for number in range(1, count)
        ]
        for helper in helpers:
            helper.start()
        try:
            with ExitStack() as stack:
                files = _Files(stack)
                for member in self._small:
                    self._add(*self._inflate(member, files))
                for _ in helpers:
                    self._work_until_a_helper_ends(files)
                while self._large:
                    self._add(*self._inflate(self._large.popleft(), files))
        finally:
            self._large.clear()
            for helper in helpers:
                helper.join()

    def _work_until_a_helper_ends(self, files: "_Files") -> None:
        while True:
            if self._from_helpers.empty() and (member := self._take(largest=False)):
                self._add(*self._inflate(member, files))
                continue
            result = self._from_helpers.get()
            if result is None:
                return
            if isinstance(result, BaseException):
                raise result
            self._add(*result)

    def _help(self) -> None:
        try:
            with ExitStack() as stack:
                files = _Files(stack)
                while member := self._take(largest=True):
                    self._from_helpers.put(self._inflate(member, files))
        except BaseException as error:
            self._from_helpers.put(error)
        self._from_helpers.put(None)

    def _take(self, largest: bool) -> Member | None:
        with suppress(IndexError):  # popping is atomic, and asking first is not
            return self._large.pop() if largest else self._large.popleft()
        return None

    def _inflate(self, pair: Member, files: "_Files") -> _Inflated:
        wheel, member = pair
        path = read_member(wheel, files[wheel], member, self._scratch, self._whole, self._holds)
        return wheel, member, path

    def _add(self, wheel: Input, member: zipfile.ZipInfo, path: Path | None) -> None:
        if path:
            add_binary(wheel, member, path)
        if self._progress:
            self._done += member.compress_size
            self._progress("reading", self._done, self._total)


class _Files(dict[Input, BinaryIO]):
    """One thread's open wheels."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack

    def __missing__(self, wheel: Input) -> BinaryIO:
        file = open(str(wheel.wheel), "rb", _BUFFER)  # noqa: SIM115 - the stack closes it
        return self.setdefault(wheel, self._stack.enter_context(file))
