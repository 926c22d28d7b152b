"""The folder for the logs. A process that cannot open its log would write it to its stdout."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A default ACL that lets everyone read and write, whatever the umask of whoever creates a log.
_EVERYONE = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", tag, 6, -1) for tag in (1, 4, 32))


@contextmanager
def log_folder() -> Iterator[Path]:
    """Any user can write there who is told its name. It is left for processes that still run."""
    outer = Path(tempfile.mkdtemp(prefix="packaging-tool-"))
    folder = outer / os.urandom(8).hex()
    try:
        folder.mkdir()
        outer.chmod(0o711)
        folder.chmod(0o733)
        with suppress(OSError):  # not every file system has ACLs
            os.setxattr(folder, "system.posix_acl_default", _EVERYONE)
        yield folder
    finally:
        if still_running(folder):
            for log in folder.iterdir():
                log.unlink()
        else:
            shutil.rmtree(outer, ignore_errors=True)


def still_running(folder: Path) -> list[int]:
    """The processes that have the folder in their environment."""
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if b"LD_DEBUG_OUTPUT=" + bytes(folder) in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(int(pid))
    return found
