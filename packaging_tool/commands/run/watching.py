"""What `/proc` shows of the recorded processes while they run, and the log does not."""

import os
import shutil
from pathlib import Path

_NEARLY_FULL = 16 << 10  # bytes


class Watch:
    """Looks at the processes that have a log. One that is short-lived may be missed."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._gone: set[str] = set()
        self._descriptors: dict[int, str] = {}
        self.folders = {os.getcwd(): None}  # that relative names may start from
        self.programs: dict[tuple[int, str], str] = {}  # by process and `argv[0]`
        self.arguments: dict[int, list[str]] = {}
        self.without_a_log: dict[int, None] = {}  # they have closed or reused its descriptor
        self.without_the_variables: dict[int, str] = {}  # that turn the log on; their programs
        self.was_full = False

    def look(self) -> None:
        self.was_full |= shutil.disk_usage(self._logs).free < _NEARLY_FULL
        for name in set(os.listdir(self._logs)) - self._gone:
            try:
                self._look_at(int(name.rpartition(".")[2]), os.path.realpath(self._logs / name))
            except (OSError, ValueError):
                self._gone.add(name)

    def _look_at(self, pid: int, log: str) -> None:
        process = Path(f"/proc/{pid}")
        self.folders[os.readlink(process / "cwd")] = None
        self.arguments[pid] = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        has_the_variables = b"LD_DEBUG_OUTPUT=" in (process / "environ").read_bytes()
        program = self.programs[pid, self.arguments[pid][0]] = os.readlink(process / "exe")
        if has_the_variables:
            self.without_the_variables.pop(pid, None)
        else:
            self.without_the_variables[pid] = program
        if _target(process / "fd" / self._descriptors.get(pid, "")) == log:
            return
        descriptors = os.listdir(process / "fd")
        own = next((name for name in descriptors if _target(process / "fd" / name) == log), None)
        if own:
            self._descriptors[pid] = own
            self.without_a_log.pop(pid, None)
        elif descriptors and os.readlink(process / "exe"):  # it is not merely exiting
            self.without_a_log[pid] = None


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
