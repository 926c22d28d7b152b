"""Run the user's command. Its input, output, files, signals and status are its own."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.errors import InputError

from . import seccomp
from .recorder import Recorder

_CATEGORIES = "files,scopes"
_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")


@dataclass
class Finished:
    """What is known of the command."""

    pid: int
    status: int  # negative for a signal
    recorder: Recorder
    still_running: list[int]  # its children that have outlived it


def run_logged(command: Sequence[str]) -> Finished:
    categories = ",".join(filter(None, (_CATEGORIES, os.environ.get("LD_DEBUG"))))
    # No file of this name is made. Its form tells the processes of this run from all others.
    log = f"{tempfile.gettempdir()}/{seccomp.LOG_NAME}.{os.urandom(8).hex()}"
    environment = os.environ | {"LD_DEBUG": categories, "LD_DEBUG_OUTPUT": log}
    handled = {signal.SIGCHLD, *(getattr(signal, name) for name in _FORWARDED)}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or its status would be lost

    def restore_signals() -> None:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        # The filter holds for one thread and its children, so our own calls stay as they are.
        with ThreadPoolExecutor(1) as filtered:
            listener = filtered.submit(_filter_this_thread).result()
            with _recording(listener) as recorder:
                child = filtered.submit(_start, [*command], environment, restore_signals).result()
                _wait(child, handled)
        return Finished(child.pid, child.returncode, recorder, _with_the_log(log))
    finally:
        while signal.sigtimedwait(handled, 0):  # they were for the command
            pass
        restore_signals()


def _filter_this_thread() -> int:
    try:
        return seccomp.filter_this_thread()
    except OSError as error:
        raise InputError(
            "`run` needs seccomp's user notification, which Linux has from 5.8 on, and which no "
            f"outer sandbox may be using: {error.strerror}"
        ) from error


@contextmanager
def _recording(listener: int) -> Iterator[Recorder]:
    """Afterwards, or if we are killed, a process on stand-by answers the calls that still come."""
    recorder, (ended, ending) = Recorder(), os.pipe()
    stand_by = subprocess.Popen(
        [sys.executable, "-IS", seccomp.__file__, str(listener)],
        stdin=ended,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[listener],
        cwd="/",
        start_new_session=True,
    )
    threading.Thread(target=stand_by.wait, daemon=True).start()  # it may outlive us
    with ThreadPoolExecutor(1) as server:
        serving = server.submit(recorder.serve, listener, ended)
        try:
            yield recorder
        finally:
            os.close(ending)
            serving.result()
            os.close(ended)
            os.close(listener)


def _start(
    command: list[str], environment: dict[str, str], prepare: Callable[[], None]
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare)
    except OSError as error:
        if error.errno == errno.ENOEXEC and command[0] != "/bin/sh":  # a script without `#!`
            script = shutil.which(command[0]) or command[0]
            return _start(["/bin/sh", script, *command[1:]], environment, prepare)
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error


def _wait(child: "subprocess.Popen[bytes]", handled: set[int]) -> None:
    with closing(_Witness()) as witness:
        while child.poll() is None:
            # Another thread of a program that embeds us may be given the SIGCHLD.
            if not (received := signal.sigtimedwait(handled, 0.5)):
                continue
            number = received.si_signo
            if number != signal.SIGCHLD and not witness.has_received(number):
                child.send_signal(number)


def _with_the_log(log: str) -> list[int]:
    """The processes that have the log's name in their environment."""
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if os.fsencode(log) in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(int(pid))
    return found


class _Witness:
    """An idle process in our group. A signal that it has too has reached the command already."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        # It inherits our mask, so signals stay pending in it.
        self._process = subprocess.Popen(
            [sys.executable, "-ISc", "input()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def has_received(self, number: int) -> bool:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        pending = int(status.partition("ShdPnd:")[2].split()[0], 16)
        if not pending >> (number - 1) & 1:
            return False
        self.close()
        self._start()
        return True

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
