"""The things that a user, or a package's code, asks a process to do."""

import enum
from dataclasses import dataclass
from typing import Any, Literal, cast

from .errors import ConfigError


class Mode(enum.IntFlag):
    """`dlopen` flags, with Linux's values whatever system the audit runs on."""

    LOCAL = 0
    LAZY = 0x1
    NOLOAD = 0x4
    DEEPBIND = 0x8
    GLOBAL = 0x100

    def __str__(self) -> str:
        return "|".join(f"RTLD_{flag.name}" for flag in self & ~Mode.LAZY) or "RTLD_LOCAL"


@dataclass(frozen=True)
class Import:
    """`import module`."""

    module: str

    def __str__(self) -> str:
        return f"import {self.module}"


@dataclass(frozen=True)
class Load:
    """`dlopen` of one input file, named as reports name it."""

    file: str
    mode: Literal["local", "global", "deepbind"] = "local"

    def __post_init__(self) -> None:
        if self.mode not in ("local", "global", "deepbind"):
            raise ConfigError(f"{self.file}: mode '{self.mode}' is not local, global or deepbind")

    def __str__(self) -> str:
        return f"load {self.file}:{self.mode}"


@dataclass(frozen=True)
class Run:
    """The start of a program."""

    file: str

    def __str__(self) -> str:
        return f"run {self.file}"


Step = Import | Load | Run


def parse_load(text: str) -> Load:
    """`FILE` or `FILE:MODE`."""
    file, colon, mode = text.rpartition(":")
    return Load(file, cast(Any, mode)) if colon and mode.isalpha() else Load(text)
