"""Run cibuildwheel's own audit step, as a project configures it, on a wheel built elsewhere.

Usage, from where cibuildwheel would be run: `python ci/check_hook.py PROJECT WHEEL...`.
Prints one line for each wheel, and exits 1 if any is rejected. It needs no container.
"""

import sys
import tempfile
from pathlib import Path

from cibuildwheel.audit import run_audit
from cibuildwheel.errors import AuditCommandFailedError
from cibuildwheel.options import CommandLineArguments, Options


def main(project: Path, wheels: list[Path]) -> int:
    arguments = CommandLineArguments.defaults()
    arguments.package_dir = project
    options = Options("linux", arguments, env={}).build_options("cp311-manylinux_x86_64")
    print(f"audit commands: {options.audit_command}")
    rejected = 0
    with tempfile.TemporaryDirectory() as scratch:
        for wheel in wheels:
            try:
                run_audit(tmp_dir=Path(scratch), build_options=options, wheel=wheel)
            except AuditCommandFailedError:
                rejected += 1
                print(f"rejected: {wheel.name}")
            else:
                print(f"accepted: {wheel.name}")
    return int(bool(rejected))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
