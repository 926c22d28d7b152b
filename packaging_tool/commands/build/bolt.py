"""Lay out the linked libraries' code by a profile, prebuilt LLVM included, with llvm-bolt."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging_tool.base.errors import BuildError

from .runner import Log
from .targets import Kind, Project, Target
from .toolchain import Toolchain, output_of, program
from .training import train

_LAYOUT = (
    *("-reorder-blocks=ext-tsp", "-reorder-functions=cdsort"),
    *("-split-functions", "-split-all-cold", "-split-eh"),
)


class Bolt:
    """The installed llvm-bolt, applied to one project."""

    def __init__(self, project: Project, toolchain: Toolchain, log: Log) -> None:
        self._project, self._log = project, log
        # It looks for its runtime library beside itself, and does not follow a symbolic link.
        self._bolt = _find(project, toolchain).resolve()
        self._merger = self._companion("merge-fdata", "bolt")
        # GNU strip corrupts what BOLT writes.
        self._strip = self._companion("llvm-strip", "llvm") if project.strip else []

    def _companion(self, name: str, package: str) -> list[str]:
        beside = self._bolt.with_name(name)
        return program([str(beside) if beside.exists() else name], "for --bolt", package)

    def optimise(self, linked: Path, result: Path) -> None:
        """Write into `result` a copy of the tree `linked`, whose files have their relocations."""
        instrumented, folder = linked.with_name("bolt-instrumented"), linked.with_name("bolt-data")
        for tree in (instrumented, result):
            shutil.rmtree(tree, ignore_errors=True)
            shutil.copytree(linked, tree)
        targets = [target for target in self._project.linked if target.kind is not Kind.PROGRAM]

        def instrument(target: Target) -> None:
            self._log(f"instrumenting {target.path}")
            options = [f"-instrumentation-file={folder / target.name}"]
            options += ["-instrument", "-instrumentation-file-append-pid"]
            self._rewrite(linked / target.path, instrumented / target.path, options)

        def lay_out(target: Target) -> None:
            own = [str(path) for path in profiles if path.name.partition(".")[0] == target.name]
            if not own:
                self._log(f"the training did not run {target.path}, so it keeps its layout")
                return
            self._log(f"laying out {target.path}")
            merged = folder / f"{target.name}.merged"
            output_of([*self._merger, *own, "-o", str(merged)])
            self._rewrite(linked / target.path, result / target.path, [f"-data={merged}", *_LAYOUT])

        with ThreadPoolExecutor(2) as pool:  # each takes gigabytes on a large file
            list(pool.map(instrument, targets))
            profiles = train(self._project, instrumented, folder, self._log)
            list(pool.map(lay_out, targets))
        if not self._strip:
            return
        for target in self._project.linked:
            output_of([*self._strip, "--strip-all", str(result / target.path)])

    def _rewrite(self, source: Path, output: Path, options: list[str]) -> None:
        output.unlink()
        output_of([str(self._bolt), str(source), "-o", str(output), *options])


def _find(project: Project, toolchain: Toolchain) -> Path:
    if named := os.environ.get("LLVM_BOLT"):
        found = shutil.which(named)
    else:
        uses_llvm = any(target.llvm or target.mlir for target in project.targets.values())
        folders = [*([str(toolchain.llvm.programs)] if uses_llvm else []), *os.get_exec_path()]
        versioned = (
            path
            for folder_name in folders
            for path in sorted(Path(folder_name).glob("llvm-bolt-[0-9]*"))
        )
        found = shutil.which("llvm-bolt", path=os.pathsep.join(folders))
        found = found or next(map(str, versioned), None)
    if not found:
        raise BuildError(
            f"{named or 'llvm-bolt'} was not found; install it (on Debian: bolt-19 and "
            "libbolt-19-dev), or set LLVM_BOLT to it"
        )
    return Path(found)
