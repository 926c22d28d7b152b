"""One link or archive step of a build tree, whichever tool wrote it."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.inputs.model import reading


@dataclass(eq=False)
class LinkStep:
    """A file that the tree links or archives, and what goes into it."""

    output: Path
    target: str
    objects: list[Path] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)


def read_text(path: Path) -> str:
    with reading(str(path)):
        if path.stat().st_size > limits.BUILD_FILE_BYTES:
            raise InputError(
                f"{path}: larger than the limit of {limits.BUILD_FILE_BYTES >> 20} MiB"
            )
        return os.fsdecode(path.read_bytes())


def words_of(command: str, folder: Path, depth: int = 0) -> Iterator[str]:
    """A command's words, with those of its response files in their place."""
    is_quoted = any(mark in command for mark in "\"'\\")
    try:
        words = shlex.split(command) if is_quoted else command.split()
    except ValueError as error:
        raise InputError(f"{folder}: a link command cannot be read: {error}") from error
    for word in words:
        if word.startswith("@") and (folder / word[1:]).is_file():
            if depth == limits.RESPONSE_FILE_DEPTH:
                raise InputError(f"{folder / word[1:]}: response files nest over {depth} deep")
            yield from words_of(read_text(folder / word[1:]), folder, depth + 1)
        else:
            yield word


def step_of(output: Path, target: str, words: list[str], folder: Path) -> LinkStep:
    """`words` are those of the command, or the names of its inputs. Paths start at `folder`."""
    words = [
        part for word in words for part in (word.split(",") if word.startswith("-Wl,") else [word])
    ]
    searched = [folder / word[2:] for word in words if word.startswith("-L")]
    step = LinkStep(output, target)
    for word in dict.fromkeys(words):
        if word.startswith("-l"):
            step.archives += _static_library(word[2:], searched)
        elif word.endswith((".o", ".a")) and not word.startswith("-"):
            path = normal(folder / word)
            if path != output:
                (step.objects if word.endswith(".o") else step.archives).append(path)
    step.objects, step.archives = (
        list(dict.fromkeys(step.objects)),
        list(dict.fromkeys(step.archives)),
    )
    return step


def _static_library(name: str, folders: list[Path]) -> list[Path]:
    """The archive that `-lNAME` finds, unless it finds a shared library first."""
    names = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
    found = next(
        (path / file for path in folders for file in names if (path / file).exists()), None
    )
    return [normal(found)] if found and found.suffix == ".a" else []


def normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
