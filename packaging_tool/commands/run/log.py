"""Read the `LD_DEBUG=files,scopes` log of glibc 2.17 and later."""

import io
import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging_tool.base.steps import Mode
from packaging_tool.model.scenarios.recorded import SYMBOL_IN_MESSAGE

_TAG = re.compile(r"([ \d]{9}\d):\t")  # the process id that starts each line
_REQUEST = re.compile(r"file=(.*) \[0\];  (needed|dynamically loaded) by (.*) \[0\]")
_FILE = re.compile(r"file=(.*) \[0\];  (generating|destroying) link map")
_LAYOUT = re.compile(r" +dynamic: (0x\w+) +base: (0x\w+) +size: (0x\w+)")
_NAMED = re.compile(r"(object=|opening file=|add |calling fini: )(.*) \[0\]")
_ERROR = re.compile(r"(.*): error: (?:\w+ lookup|relocation) error: (.*) \(fatal\)")
_OTHER_NAMESPACE = re.compile(r"file=.* \[[1-9]\d*\];")
_KERNELS = ("linux-vdso", "linux-gate")


@dataclass(eq=False)
class Opened:
    """A `dlopen` of a file that was not loaded yet."""

    name: str
    by: str
    mode: Mode = Mode.LOCAL
    path: str = ""  # empty if no file was found
    first_scope: str = ""  # if that starts with the file itself
    has_failed: bool = False
    was_mapped: bool = False  # with all that it needs
    unmapped: tuple[str, str] = ("", "")  # the last name that it asked for in vain, and who did
    error: tuple[str, str] = ("", "")  # the file and the message, if the log has one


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
    undefined: set[tuple[str, str]] = field(default_factory=set)  # a file, and a symbol
    initialising: list[str] = field(default_factory=list)  # one for each load that has not ended
    has_exited: bool = False
    has_other_namespaces: bool = False


def read_logs(texts: Iterable[bytearray]) -> list[Recorded]:
    """In the order of their process ids, which as a rule is the order in which they began."""
    found = [log for text in texts for log in _read_log(text)]
    return sorted((log for log in found if log.started_with), key=lambda log: log.pid)


def _read_log(log: bytearray) -> list[Recorded]:
    """A forked child writes to its parent's log, under its own process id."""
    readers: dict[int, _Reader] = {}
    every: list[Recorded] = []
    with io.BytesIO(log) as file:
        for row in file:
            # A scope is written in pieces, so another process's line may start in its middle.
            parts = _TAG.split(os.fsdecode(row))
            for tag, text in zip(parts[1::2], parts[2::2], strict=True):
                if (pid := int(tag.split()[-1])) not in readers:
                    readers[pid] = _Reader(pid, every)
                readers[pid].read(text.removesuffix("\n"), is_whole=text.endswith("\n"))
    for reader in readers.values():
        reader.end_request()
    return every


class _Reader:
    """Follows the lines of one process."""

    def __init__(self, pid: int, every: list[Recorded]) -> None:
        self._every, self._now = every, Recorded(pid)
        self._requests = Recorded(pid)  # which may turn out to be those of a new program
        self._asked: Opened | None = None  # until its scope is shown
        self._open: list[Opened] = []  # from then on, until its initialisers have run
        self._mapping = self._object = ""
        self._is_starting = False

    def read(self, text: str, is_whole: bool) -> None:
        now = self._now
        if text.startswith(" scope 0:"):
            self._read_scope(text.removeprefix(" scope 0:"), is_whole)
        elif match := _NAMED.match(text):
            self._read_named(match[1], match[2])
        elif match := _REQUEST.match(text):
            self._read_request(match[1], match[3], is_needed=match[2] == "needed")
        elif match := _FILE.match(text):
            self._read_link_map(match[1], is_new=match[2] == "generating")
        elif match := _LAYOUT.match(text):
            dynamic, base, size = (int(number, 16) for number in match.groups())
            self._requests.layouts[self._mapping] = dynamic - base, size
            if self._asked:
                self._asked.unmapped = "", ""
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
        elif match := _ERROR.match(text):
            self._read_error(match[1], match[2])
        elif _OTHER_NAMESPACE.match(text):
            now.has_other_namespaces = True
        if text.startswith(("calling", "file=", "initialize")):
            self._is_starting = False

    def _read_request(self, name: str, user: str, is_needed: bool) -> None:
        # What a program needs itself is asked for after an `exec`, and belongs to no `dlopen`.
        if not is_needed or (self._asked and self._asked.unmapped[0]):
            self.end_request()
        self._requests.searched.add((name, user))
        if not is_needed:
            self._asked = Opened(name, user)
        if self._asked:
            self._asked.unmapped = name, user

    def end_request(self) -> None:
        """A `dlopen` that has not come as far as its scope has failed."""
        opened, self._asked = self._asked, None
        if opened:
            opened.has_failed = True
            opened.path = opened.path or (opened.name if "/" in opened.name else "")
            self._take_requests()
            self._inherit(None)
            self._now.events.append(opened)

    def _read_named(self, kind: str, path: str) -> None:
        now = self._now
        if kind == "object=":
            self._read_object(path)
        elif kind == "add ":
            # This comes after the file's initialisers, and so after any load that they make.
            if self._open and now.events[-1] is self._open[-1]:
                self._open[-1].mode |= Mode.GLOBAL
            else:
                now.events.append(Promoted(path))
        elif kind == "calling fini: ":
            self.end_request()
            now.has_exited |= path in ("", *now.started_with[:1])  # it has a name up to glibc 2.34
        elif self._open and self._open[-1].path == path:
            self._end_load()
        elif (
            self._asked
            and os.path.basename(self._asked.name) != os.path.basename(path)
            and "/" not in self._asked.name
        ):
            self.end_request()
        else:
            self._asked = None  # it was loaded already, under another name

    def _read_object(self, path: str) -> None:
        now, self._object = self._now, path
        if path.startswith(_KERNELS):
            return
        if self._is_starting:
            now.started_with.append(path)
        elif opened := self._asked:
            opened.path, opened.was_mapped, opened.unmapped = path, True, ("", "")
            now.events.append(opened)
            now.initialising.append("")
            self._open.append(opened)
            self._asked = None
        now.paths[path] = None
        self._take_requests()

    def _take_requests(self) -> None:
        self._now.searched |= self._requests.searched
        self._now.layouts |= self._requests.layouts
        self._requests = Recorded(self._now.pid)

    def _end_load(self) -> None:
        self._open.pop()
        del self._now.initialising[-1:]

    def _read_scope(self, scope: str, is_whole: bool) -> None:
        if not self._open or self._open[-1].path != self._object:
            return
        opened = self._open[-1]
        if f"{scope} ".startswith(f" {opened.path} "):
            opened.first_scope = scope.strip()
        self._inherit(f"{scope} " if is_whole and not opened.first_scope else None)

    def _inherit(self, scope: str | None) -> None:
        """The log has no line for a fork, so its parent and its moment are told from the scope."""
        now = self._now
        if now.started_with or not self._every:
            return

        def was_before_the_fork(event: Event) -> bool:
            if isinstance(event, Unloaded):
                return True
            is_global = isinstance(event, Promoted) or event.mode & Mode.GLOBAL
            if isinstance(event, Opened) and event.path == self._object:
                return False
            return not (is_global and scope and f" {event.path} " not in scope)

        # Only a global load could tell a forked process from the program that it came from.
        parents = [
            log
            for log in self._every
            if log.pid == self._every[0].pid or (scope and _made_global(log.events))
        ]
        fitting = [log for log in parents if scope and f" {log.started_with[0]} " in scope]
        histories = [
            (list(itertools.takewhile(was_before_the_fork, log.events)), log)
            for log in fitting or [log for log in parents if log.pid == self._every[0].pid][-1:]
        ]
        events, parent = max(histories, key=lambda pair: _made_global(pair[0]))
        now.started_with, now.events[:0] = parent.started_with, events
        now.paths = parent.paths | now.paths
        now.searched |= parent.searched
        now.layouts = parent.layouts | now.layouts
        self._every.append(now)

    def _read_link_map(self, name: str, is_new: bool) -> None:
        if is_new:
            self._mapping = name
            return
        if self._asked:
            self._asked.path = name
            self.end_request()
        elif self._open and self._open[-1].path == name:
            self._open[-1].has_failed = True
            self._end_load()
        self._now.paths[name] = None
        self._now.events.append(Unloaded(name))

    def _read_error(self, file: str, message: str) -> None:
        if symbol := SYMBOL_IN_MESSAGE.search(message):
            self._now.undefined.add((file, symbol[1]))
            self.end_request()  # which has looked up no symbol yet, so this is from `dlsym`
        if self._asked:
            self._asked.error = file, message
        elif self._open and not any(self._now.initialising[-1:]):
            self._open[-1].error = file, message


def _made_global(events: list[Event]) -> int:
    opened = sum(isinstance(event, Opened) and bool(event.mode & Mode.GLOBAL) for event in events)
    return opened + sum(isinstance(event, Promoted) for event in events)
