"""Run the user's command. Its input, output, signals and status are its own."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.base.errors import InputError

_CATEGORIES = "files,scopes"
_FIRST_LOOK, _LATER_LOOKS = 0.002, 0.1  # seconds between looks at where the processes work


@dataclass
class Finished:
    """What is known of the command besides its log."""

    pid: int
    status: int = 0  # negative for a signal
    folders: dict[str, None] = field(default_factory=dict)  # that relative names may start from


def run_logged(command: Sequence[str], logs: Path) -> Finished:
    """The loader writes to `logs/log.PID`."""
    categories = ",".join(filter(None, (_CATEGORIES, os.environ.get("LD_DEBUG"))))
    environment = os.environ | {"LD_DEBUG": categories, "LD_DEBUG_OUTPUT": str(logs / "log")}
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGCHLD")
    handled = {getattr(signal, name) for name in names}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    try:
        try:
            ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
            pid = os.posix_spawnp(
                command[0], [*command], environment, setsigmask=before, setsigdef=ignored_by_python
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
        return _wait(Finished(pid, folders={os.getcwd(): None}), logs, handled)
    finally:
        while signal.sigtimedwait(handled, 0):  # they were for the command
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _wait(finished: Finished, logs: Path, handled: set[int]) -> Finished:
    pause, gone = _FIRST_LOOK, set[str]()
    while True:
        received = signal.sigtimedwait(handled, pause)
        # What the terminal sends has no sender, and has reached the command already.
        if received and received.si_signo != signal.SIGCHLD and received.si_pid:
            os.kill(finished.pid, received.si_signo)
        pid, status = os.waitpid(finished.pid, os.WNOHANG)
        if pid:
            finished.status = os.waitstatus_to_exitcode(status)
            return finished
        for name in set(os.listdir(logs)) - gone:
            gone.add(name)
            with suppress(OSError):
                finished.folders[os.readlink(f"/proc/{name.rpartition('.')[2]}/cwd")] = None
                gone.remove(name)
        pause = min(pause * 1.1, _LATER_LOOKS)
