"""Turn the names in one process's log into files and steps."""

import os
from collections.abc import Iterator, Sequence

from packaging_tool.base.steps import Import, Mode, Step
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.scenarios.recorded import RecordedLoad, Recording, SeenFailure, as_load

from .files import Files
from .log import Opened, Promoted, Recorded
from .scripts import import_of


def resolve(
    process: Recorded, files: Files, program_path: str = "", imports: Sequence[str] = ()
) -> tuple[Recording, dict[str, Binary | None]]:
    """The recording, and the file behind each path, or None for one that cannot be read."""
    program_name, *libraries = process.started_with
    found: dict[str, Binary | None] = {}
    for path in process.paths:
        # A file that is mapped by a relative name is told from its namesakes by its layout.
        layout = process.layouts.get(path) or process.layouts.get(os.path.basename(path))
        found[path] = files.find(path, None if os.path.isabs(path) else layout)
    found[program_name] = files.find_program(program_path or program_name)
    known = {path: file for path, file in found.items() if file}
    started = {path: known[path] for path in libraries if path in known}
    program = known.setdefault(program_name, files.unknown_program(program_name, started.values()))
    recording = Recording(
        program,
        tuple(_preloads(program, started)),
        tuple(_loads(process, known, files, imports)),
        tuple((os.path.basename(path), file) for path, file in known.items()),
        frozenset((name, known[user]) for name, user in process.searched if user in known),
        frozenset((known[path], name) for path, name in process.undefined if path in known),
    )
    return recording, found


def _preloads(program: Binary, started: dict[str, Binary]) -> Iterator[Binary]:
    """They stand between the program and the first library that it needs."""
    files = list(started.values())
    needed = {os.path.basename(name) for file in (program, *files) for name in file.elf.needed}
    first = next(
        (n for n, file in enumerate(files) if file.elf.soname in program.elf.needed[:1]), 0
    )
    for position, (path, file) in enumerate(started.items()):
        is_needed = not needed.isdisjoint((os.path.basename(path), file.elf.soname))
        if position < first or (not is_needed and file.role is not Role.SYSTEM):
            yield file


def _loads(
    process: Recorded, known: dict[str, Binary], files: Files, imports: Sequence[str]
) -> Iterator[RecordedLoad]:
    steps: dict[Binary, Step] = {}

    def step_of(file: Binary, mode: Mode, opener: Binary | None = None) -> Step:
        # What a package's native code opens is part of its import. ctypes opens for anyone.
        if opener and not opener.source.is_the_systems and isinstance(steps.get(opener), Import):
            return steps[opener]
        package = files.packages[file]
        return import_of(file, package, imports) if package else as_load(file, mode)

    for event in process.events:
        file = known.get(event.path)
        if isinstance(event, Opened) and event.has_failed:
            file = file or files.refused(event.path or event.name, known[process.started_with[0]])
        if not file:
            continue
        if isinstance(event, Opened):
            mode = event.mode | (Mode.DEEPBIND if _is_deep(event, file) else Mode.LOCAL)
            steps[file] = step_of(file, mode, known.get(event.by))
            yield RecordedLoad(
                file, mode, steps[file], _seen(event, known) if event.has_failed else None
            )
        elif isinstance(event, Promoted):
            yield RecordedLoad(file, Mode.GLOBAL, step_of(file, Mode.GLOBAL, file))
        else:
            yield RecordedLoad(file, None, as_load(file, Mode.LOCAL))


def _is_deep(event: Opened, file: Binary) -> bool:
    """A `-Bsymbolic` file is searched first too, but alone."""
    return bool(event.first_scope) and not (file.elf.symbolic and event.first_scope == event.path)


def _seen(event: Opened, known: dict[str, Binary]) -> SeenFailure:
    (culprit, message), (name, user) = event.error, event.unmapped
    return SeenFailure(event.was_mapped, known.get(culprit or user), message, name)
