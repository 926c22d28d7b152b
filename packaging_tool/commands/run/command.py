"""Run the user's command. Its input, output, files, signals and status are its own."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.errors import InputError

from .watching import Watch

_CATEGORIES = "files,scopes"
_FIRST_LOOK, _LATER_LOOKS = 0.002, 0.1  # seconds between looks at the processes
# The loader opens its log on the lowest free descriptor, and writes to that number ever after.
# Programs and shell scripts pick lower ones than this for their own files.
_LOG_DESCRIPTOR = 300
_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")


@dataclass
class Finished:
    """What is known of the command besides its log."""

    pid: int
    status: int  # negative for a signal
    watch: Watch


def run_logged(command: Sequence[str], logs: Path) -> Finished:
    """The loader writes to `logs/log.PID`."""
    categories = ",".join(filter(None, (_CATEGORIES, os.environ.get("LD_DEBUG"))))
    environment = os.environ | {"LD_DEBUG": categories, "LD_DEBUG_OUTPUT": str(logs / "log")}
    handled = {signal.SIGCHLD, *(getattr(signal, name) for name in _FORWARDED)}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or its status would be lost

    def restore_signals() -> None:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        with _low_descriptors_taken():
            child = _start([*command], environment, restore_signals)
        return _wait(child, Watch(logs), handled)
    finally:
        while signal.sigtimedwait(handled, 0):  # they were for the command
            pass
        restore_signals()


@contextmanager
def _low_descriptors_taken() -> Iterator[None]:
    """With `O_PATH`, reading or writing one fails as if it were closed."""
    import resource  # which Windows lacks

    last = min(_LOG_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3)
    with ExitStack() as stack:
        descriptor = 0
        while descriptor < last - 1:
            descriptor = os.open(os.devnull, os.O_PATH)
            stack.callback(os.close, descriptor)
            os.set_inheritable(descriptor, True)
        yield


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


def _wait(child: "subprocess.Popen[bytes]", watch: Watch, handled: set[int]) -> Finished:
    pause = _FIRST_LOOK
    with closing(_Witness()) as witness:
        while child.poll() is None:
            received = signal.sigtimedwait(handled, pause)
            number = received.si_signo if received else signal.SIGCHLD
            if number != signal.SIGCHLD and not witness.has_received(number):
                child.send_signal(number)
            watch.look()
            pause = min(pause * 1.1, _LATER_LOOKS)
    return Finished(child.pid, child.returncode, watch)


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
