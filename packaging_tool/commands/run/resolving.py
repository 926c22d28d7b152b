"""Turn the names in one process's log into files and steps."""

import os

from packaging_tool.base.steps import Import, Mode, Step
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.scenarios.recorded import RecordedLoad, Recording, as_load

from .files import Files
from .log import Opened, Promoted, Recorded


def resolve(process: Recorded, files: Files) -> tuple[Recording | None, dict[str, Binary | None]]:
    """None if its program cannot be found. Also returns the file behind each path, if there is."""
    program_name = process.started_with[0]
    found: dict[str, Binary | None] = {}
    for path in process.paths:
        # A file that is mapped by a relative name is told from its namesakes by its layout.
        layout = process.layouts.get(path) or process.layouts.get(os.path.basename(path))
        found[path] = files.find(
            path, None if os.path.isabs(path) else layout, path == program_name
        )
    program = found[program_name]
    if not program:
        return None, found
    known = {path: file for path, file in found.items() if file}
    started = [known[path] for path in process.started_with[1:] if path in known]
    needed = {os.path.basename(name) for file in (program, *started) for name in file.elf.needed}
    paths = (path for path in process.started_with[1:] if path in known)
    preloads = [
        known[path] for path in paths if _is_preloaded(path, known[path], program, needed, started)
    ]
    recording = Recording(
        program,
        tuple(preloads),
        tuple(_loads(process, known, files)),
        tuple((os.path.basename(path), file) for path, file in known.items()),
        frozenset((name, known[user]) for name, user in process.searched if user in known),
    )
    return recording, found


def _is_preloaded(
    path: str, file: Binary, program: Binary, needed: set[str], started: list[Binary]
) -> bool:
    """Preloads stand between the program and the first library that it needs."""
    first = (n for n, file in enumerate(started) if file.elf.soname in program.elf.needed[:1])
    is_early = started.index(file) < next(first, 0)
    is_needed = not needed.isdisjoint((os.path.basename(path), file.elf.soname))
    return is_early or (not is_needed and file.role is not Role.SYSTEM)


def _loads(process: Recorded, known: dict[str, Binary], files: Files) -> list[RecordedLoad]:
    loads: list[RecordedLoad] = []
    steps: dict[Binary, Step] = {}
    for event in process.events:
        if not (file := known.get(event.path)):
            continue
        if isinstance(event, Opened):
            opener = known.get(event.by)
            # What a package's native code opens is part of that package's import.
            package = (opener and files.packages[opener]) or files.packages[file]
            steps[file] = Import(package) if package else as_load(file, event.mode)
            loads.append(RecordedLoad(file, event.mode, steps[file]))
        elif isinstance(event, Promoted):
            step = steps.get(file) or as_load(file, Mode.GLOBAL)
            if package := files.packages[file]:
                step = Import(package)
            loads.append(RecordedLoad(file, Mode.GLOBAL, step))
        else:
            loads.append(RecordedLoad(file, None, as_load(file, Mode.LOCAL)))
    return loads
