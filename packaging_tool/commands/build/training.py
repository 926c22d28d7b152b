"""Run the project's training command on an instrumented build."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from packaging_tool.base.errors import BuildError

from .runner import Log
from .targets import Project

_REDIRECTING = ("LLVM_PROFILE_FILE", "GCOV_PREFIX", "GCOV_PREFIX_STRIP")


def train(project: Project, site: Path, folder: Path, log: Log) -> list[Path]:
    """Returns the profiles that it wrote into `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    words = [word.replace("{site}", str(site)) for word in project.train]
    words[0] = sys.executable if words[0] == "python" else words[0]
    environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    search = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    # The safe path keeps the source tree's package, which has no built files, out of the way.
    environment |= {"PYTHONPATH": search, "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    title = f"the training command `{shlex.join(project.train)}`"
    log(f"running {title}")
    try:
        result = subprocess.run(
            words,
            cwd=project.root,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise BuildError(f"{title} cannot be run: {error.strerror}") from error
    for line in result.stdout.splitlines():
        log(line)
    if result.returncode:
        raise BuildError(f"{title} failed with status {result.returncode}")
    profiles = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    if not profiles:
        raise BuildError(f"{title} wrote no profile: it must run the built code and exit normally")
    return profiles
