"""Read glibc's `LD_DEBUG=files,scopes` log, in one pass."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packaging_tool.base.steps import Mode

_LINE = re.compile(r" *(\d+):\t(.*)")
_REQUEST = re.compile(r"file=(.*) \[0\];  (needed|dynamically loaded) by (.*) \[0\]")
_FILE = re.compile(r"file=(.*) \[0\];  (generating|destroying) link map")
_LAYOUT = re.compile(r" +dynamic: (0x\w+) +base: (0x\w+) +size: (0x\w+)")
_NAMED = re.compile(r"(object=|opening file=|add )(.*) \[0\]")
_FAILURE = re.compile(r"(.*): error: \w+ lookup error: (?:undefined symbol: ([^\s,]+))?")
_OTHER_NAMESPACE = re.compile(r"file=.* \[[1-9]\d*\];")
_KERNELS = ("linux-vdso", "linux-gate")
_MOST_PARENTS = 64  # processes in one log that a forked child is compared with


@dataclass(eq=False)
class Opened:
    """A `dlopen` that mapped a file."""

    name: str
    by: str
    mode: Mode = Mode.LOCAL
    path: str = ""  # empty if it failed before its scope was known
    has_failed: bool = False


class Promoted(NamedTuple):
    """A file that was loaded earlier becomes global."""

    path: str


class Unloaded(NamedTuple):
    """A file is gone, after `dlclose` or a failed load."""

    path: str


Event = Opened | Promoted | Unloaded


@dataclass(eq=False)
class Recorded:
    """One program in one process: from its `exec` or its fork, to its end or its next `exec`."""

    pid: int
    started_with: list[str] = field(default_factory=list)  # the program, and its libraries
    events: list[Event] = field(default_factory=list)
    paths: dict[str, None] = field(default_factory=dict)  # of every file that it mapped
    searched: set[tuple[str, str]] = field(default_factory=set)  # a name, and who needed it
    layouts: dict[str, tuple[int, int]] = field(default_factory=dict)  # by the name asked for
    undefined: set[str] = field(default_factory=set)
    initialising: list[str] = field(default_factory=list)  # one for each load that has not ended
    has_exited: bool = False
    has_other_namespaces: bool = False


def read_logs(folder: Path) -> list[Recorded]:
    """In the order of their process ids, which as a rule is the order in which they began."""
    found = [log for path in folder.iterdir() for log in _read_log(path)]
    return sorted((log for log in found if log.started_with), key=lambda log: log.pid)


def _read_log(path: Path) -> Iterator[Recorded]:
    """A forked child writes to its parent's file, under its own process id."""
    readers: dict[int, _Reader] = {}
    every: list[Recorded] = []
    with path.open("rb") as file:
        for row in file:
            if match := _LINE.match(os.fsdecode(row)):
                pid = int(match[1])
                if pid not in readers:
                    readers[pid] = _Reader(pid, every)
                readers[pid].read(match[2])
    return iter(every)


class _Reader:
    """Follows the lines of one process."""

    def __init__(self, pid: int, every: list[Recorded]) -> None:
        self._every, self._now = every, Recorded(pid)
        self._requests = Recorded(pid)  # which may turn out to be those of a new program
        self._asked: Opened | None = None
        self._open: list[Opened] = []
        self._mapping = self._object = ""
        self._is_starting = False

    def read(self, text: str) -> None:
        now = self._now
        if text.startswith(" scope 0: "):
            self._read_scope(text.removeprefix(" scope 0: "))
        elif match := _NAMED.match(text):
            self._read_named(match[1], match[2])
        elif match := _REQUEST.match(text):
            self._requests.searched.add((match[1], match[3]))
            if match[2] != "needed":
                self._asked = Opened(match[1], match[3])
        elif match := _FILE.match(text):
            self._read_link_map(match[1], is_new=match[2] == "generating")
        elif match := _LAYOUT.match(text):
            dynamic, base, size = (int(number, 16) for number in match.groups())
            self._requests.layouts[self._mapping] = dynamic - base, size
        elif text.startswith("calling init: ") and now.initialising:
            now.initialising[-1] = text.removeprefix("calling init: ")
        elif text == "Initial object scopes":
            self._now, self._open, self._asked = Recorded(now.pid, initialising=[""]), [], None
            self._every.append(self._now)
            self._is_starting = True
        elif text.startswith("initialize program: ") and now.initialising:
            now.initialising[-1] = now.started_with[0] if now.started_with else ""
        elif text.startswith("transferring control: "):
            now.initialising.clear()
        elif text.startswith("calling fini:  ["):
            now.has_exited = True
        elif match := _FAILURE.match(text):
            self._read_failure(match[2])
        elif _OTHER_NAMESPACE.match(text):
            now.has_other_namespaces = True
        if text.startswith(("calling", "file=", "initialize")):
            self._is_starting = False

    def _read_named(self, kind: str, path: str) -> None:
        now = self._now
        if kind == "object=":
            self._read_object(path)
        elif kind == "add ":
            last = now.events[-1] if now.events else None
            if isinstance(last, Opened) and last.path == path:
                last.mode |= Mode.GLOBAL
            elif not (isinstance(last, Opened) and last.mode & Mode.GLOBAL and self._open):
                now.events.append(Promoted(path))
        elif self._open and self._open[-1].path == path:
            self._end_load()

    def _read_object(self, path: str) -> None:
        now, self._object = self._now, path
        if path.startswith(_KERNELS):
            return
        if self._is_starting:
            now.started_with.append(path)
        elif self._asked:
            self._asked.path = path
            self._begin_load(self._asked)
        now.paths[path] = None
        self._take_requests()

    def _take_requests(self) -> None:
        self._now.searched |= self._requests.searched
        self._now.layouts |= self._requests.layouts
        self._requests = Recorded(self._now.pid)

    def _begin_load(self, opened: Opened) -> None:
        self._now.events.append(opened)
        self._now.initialising.append("")
        self._open.append(opened)
        self._asked = None

    def _end_load(self) -> None:
        self._open.pop()
        del self._now.initialising[-1:]

    def _read_scope(self, scope: str) -> None:
        if not self._open or self._open[-1].path != self._object:
            return
        opened = self._open[-1]
        is_deep = f"{scope} ".startswith(f"{opened.path} ")
        opened.mode |= Mode.DEEPBIND if is_deep else Mode.LOCAL
        if not self._now.started_with:
            self._inherit(None if is_deep else f" {scope} ")

    def _inherit(self, scope: str | None) -> None:
        """The log has no line for a fork, so its parent and its moment are told from the scope."""
        now = self._now
        parents = [log for log in self._every[-_MOST_PARENTS:] if log.started_with][::-1]
        parents = [log for log in parents if not scope or f" {log.started_with[0]} " in scope]

        def was_before_the_fork(event: Event) -> bool:
            if isinstance(event, Unloaded):
                return True
            is_global = isinstance(event, Promoted) or event.mode & Mode.GLOBAL
            is_opened_again = isinstance(event, Opened) and event.path == self._object
            return not is_opened_again and not (
                is_global and scope and f" {event.path} " not in scope
            )

        histories = [
            (list(itertools.takewhile(was_before_the_fork, log.events)), log) for log in parents
        ]
        # Among equals the first process is likeliest, as siblings share its past.
        best = max(reversed(histories), key=lambda pair: _made_global(pair[0]), default=None)
        if best:
            events, parent = best
            now.started_with, now.events[:0] = parent.started_with, events
            now.paths = parent.paths | now.paths
            now.searched |= parent.searched
            now.layouts = parent.layouts | now.layouts
            self._every.append(now)

    def _read_link_map(self, name: str, is_new: bool) -> None:
        if is_new:
            self._mapping = name
            return
        if self._open and self._open[-1].path == name:
            self._open[-1].has_failed = True
            self._end_load()
        self._asked = None
        self._now.events.append(Unloaded(name))

    def _read_failure(self, symbol: str | None) -> None:
        if symbol:
            self._now.undefined.add(symbol)
        elif (
            self._asked and "/" in self._asked.name
        ):  # a version, checked before any scope is shown
            self._asked.path = self._asked.name
            self._now.paths[self._asked.name] = None
            self._take_requests()
            self._begin_load(self._asked)


def _made_global(events: list[Event]) -> int:
    opened = sum(isinstance(event, Opened) and bool(event.mode & Mode.GLOBAL) for event in events)
    return opened + sum(isinstance(event, Promoted) for event in events)
