"""Have the kernel hand some system calls of a command, and of all its children, to us.

The loader opens its log on the lowest free descriptor and writes to that number ever after, even
once the program has put a file of its own there. So the log is never really opened. We answer
that call with a number that no file can have, and take each write to it ourselves.

This file needs only the standard library, since it also runs by itself: see `_stand_by`.
"""

import ctypes
import enum
import errno
import fcntl
import os
import re
import select
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LOG_NAME = "packaging-tool-log"
FIRST_LOG, _LAST_LOG = 0x6000_0000, 0x6FFF_FFFF  # the descriptors that stand for logs


class Kind(enum.Enum):
    """The calls that are handed over."""

    OPEN = enum.auto()
    WRITE = enum.auto()
    EXECUTE = enum.auto()


class _Abi(NamedTuple):
    """A machine's `AUDIT_ARCH_` value, and the numbers of its system calls."""

    arch: int
    openat: int
    open: int = -1
    writev: int = -1
    execve: int = -1
    seccomp: int = -1


# The second of a pair is for 32-bit programs, whose logs are dropped.
_ABIS = {
    "x86_64": (_Abi(0xC000003E, 257, 2, 20, 59, 317), _Abi(0x40000003, 295, 5)),
    "aarch64": (_Abi(0xC00000B7, 56, -1, 66, 221, 277), _Abi(0x40000028, 322, 5)),
    "riscv64": (_Abi(0xC00000F3, 56, -1, 66, 221, 277),),
    "loongarch64": (_Abi(0xC0000102, 56, -1, 66, 221, 277),),
    "ppc64le": (_Abi(0xC0000015, 286, 5, 146, 11, 358),),
    "s390x": (_Abi(0x80000016, 288, 5, 146, 11, 348),),
}.get(os.uname().machine, ())
_LOAD, _AND, _RETURN, _IF_EQUAL, _IF_ABOVE, _IF_AT_LEAST = 0x20, 0x54, 0x06, 0x15, 0x25, 0x35
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_LOG_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
_SET_FILTER, _NEW_LISTENER, _NO_NEW_PRIVILEGES = 1, 8, 38
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_GLIBCS_LOADER = re.compile(rb"/ld(-linux|-2\.|64\.so)")
_C_LIBRARY = re.compile(rb"/libc[.-]")
_LONGEST_READ = 1 << 16
_Instruction = tuple[int, int, int, int]  # a code, where to jump if true and if false, a value

_libc = ctypes.CDLL(None, use_errno=True)


def _argument(position: int) -> _Instruction:
    return _LOAD, 0, 0, 16 + 8 * position + (4 if sys.byteorder == "big" else 0)


def _when(value: int, body: list[_Instruction]) -> list[_Instruction]:
    return [(_IF_EQUAL, 0, len(body), value), *body] if value >= 0 else []


def _filter() -> Iterator[_Instruction]:
    opens_like_a_log = [(_AND, 0, 0, _LOG_FLAGS), *_when(_LOG_FLAGS, [_NOTIFY]), _ALLOW]
    is_a_log = [(_IF_AT_LEAST, 0, 2, FIRST_LOG), (_IF_ABOVE, 1, 0, _LAST_LOG), _NOTIFY, _ALLOW]
    yield _LOAD, 0, 0, 4  # the machine
    for abi in _ABIS:
        calls = [
            (_LOAD, 0, 0, 0),  # the call's number
            *_when(abi.open, [_argument(1), *opens_like_a_log]),
            *_when(abi.openat, [_argument(2), *opens_like_a_log]),
            *_when(abi.writev, [_argument(0), *is_a_log]),
            *_when(abi.execve, [_NOTIFY]),
            _ALLOW,
        ]
        yield from _when(abi.arch, calls)
    yield _ALLOW


def filter_this_thread() -> int:
    """Returns the descriptor on which the calls of the thread and its children arrive."""
    if not _ABIS:
        raise OSError(errno.ENOSYS, f"the system calls of {os.uname().machine} are not known")
    instructions = list(_filter())
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    listener: int = _libc.syscall(_ABIS[0].seccomp, _SET_FILTER, _NEW_LISTENER, program)
    if listener < 0 and ctypes.get_errno() == errno.EACCES:  # only root may go without this
        _libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        listener = _libc.syscall(_ABIS[0].seccomp, _SET_FILTER, _NEW_LISTENER, program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with suppress(OSError):  # it only saves time, from Linux 6.6 on
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)
    return listener


class Call(NamedTuple):
    """A system call that waits for our answer."""

    listener: int
    id: int
    thread: int
    kind: Kind
    arguments: tuple[int, ...]  # for `openat`, as if it were `open`

    def answer(self, result: int | None = None) -> bool:
        """Without a result, the kernel makes the call. False if a signal has ended it since."""
        response = _RESPONSE.pack(self.id, result or 0, 0, _CONTINUE if result is None else 0)
        try:
            fcntl.ioctl(self.listener, _SEND, response)
        except FileNotFoundError:
            return False
        return True

    def read(self, vectors: bytes) -> bytes | None:
        """The caller's memory at an array of `iovec`. None if we may not read it."""
        local = struct.pack("PN", ctypes.addressof(_buffer), _LONGEST_READ)
        count, none = ctypes.c_ulong(len(vectors) // 16), ctypes.c_ulong(0)
        size = _libc.process_vm_readv(self.thread, local, ctypes.c_ulong(1), vectors, count, none)
        return ctypes.string_at(_buffer, size) if size >= 0 else None

    def written(self) -> bytes | None:
        """The text of a `writev`."""
        _, address, count, *_ = self.arguments
        vectors = self.read(struct.pack("PN", address, 16 * count))
        return vectors and self.read(vectors)

    def path(self) -> str | None:
        text = self.read(struct.pack("PN", self.arguments[0], 4096))
        return None if text is None else os.fsdecode(text.partition(b"\0")[0])

    def opens_the_log(self) -> bool:
        if (path := self.path()) is not None:
            return os.path.basename(path).startswith(f"{LOG_NAME}.")
        # Nothing but the loader runs before the C library is mapped.
        with suppress(OSError):
            mapped = Path(f"/proc/{self.thread}/maps").read_bytes()
            return bool(_GLIBCS_LOADER.search(mapped)) and not _C_LIBRARY.search(mapped)
        return False


_buffer = ctypes.create_string_buffer(_LONGEST_READ)


def calls(listener: int, stop: int | None = None) -> Iterator[Call]:
    """Until no process is left to make one, or `stop` can be read."""
    waiting, own = select.poll(), _ABIS[0]
    for descriptor in filter(None, (listener, stop)):
        waiting.register(descriptor, select.POLLIN)
    while waiting.poll() == [(listener, select.POLLIN)]:
        data = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, data)
        except FileNotFoundError:  # the caller is gone
            continue
        identity, thread, _, number, arch, _, *arguments = _NOTIFICATION.unpack(data)
        abi = own if arch == own.arch else _ABIS[-1]
        kind = {abi.writev: Kind.WRITE, abi.execve: Kind.EXECUTE}.get(number, Kind.OPEN)
        first = 1 if number == abi.openat else 0
        yield Call(listener, identity, thread, kind, tuple(arguments[first:]))


def _stand_by(listener: int) -> None:
    """Once the tool has ended, answer for the children that outlive it. Else their calls fail."""
    sys.stdin.read()
    for call in calls(listener):
        if call.kind is Kind.OPEN and call.opens_the_log():
            call.answer(FIRST_LOG)
        else:
            call.answer(0 if call.kind is Kind.WRITE else None)


if __name__ == "__main__":
    _stand_by(int(sys.argv[1]))
