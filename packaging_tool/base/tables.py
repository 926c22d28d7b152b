"""Read TOML settings strictly, with messages that name the key."""

import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

from . import limits
from .errors import ConfigError

_KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}
T = TypeVar("T")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > limits.SETTINGS_BYTES:
            raise ConfigError(f"{path}: larger than the limit of {limits.SETTINGS_BYTES >> 20} MiB")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: invalid TOML: {error}") from error


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    import difflib

    known = sorted(known)
    nearest = difflib.get_close_matches(name, known, 1, 0.5)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"expected one of: {', '.join(known)}"
    return f"unknown {what} '{name}'" + (f"; {hint}" if known else "")


class Table:
    """A TOML table, and where it stands."""

    def __init__(self, data: object, file: Path, path: str, keys: Collection[str] | None) -> None:
        """`keys` are those allowed; None for a table whose keys the user chooses."""
        self.file, self.path = file, path
        if not isinstance(data, dict):
            raise ConfigError(f"{file}: {path}: must be a table")
        self.data: dict[str, Any] = data
        for key in data:
            if keys is not None and key not in keys:
                raise ConfigError(f"{file}: {path}: {unknown('key', key, keys)}")

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: {self.path}.{key}: {problem}")

    def get(self, key: str, default: T) -> T:
        value: T = self.data.get(key, default)
        if type(value) is not type(default):
            raise self.error(key, f"must be {_KINDS[type(default)]}")
        return value

    def required(self, key: str) -> str:
        if not self.get(key, "").strip():
            raise self.error(key, "is required")
        return self.get(key, "")

    def choice(self, key: str, choices: Collection[str], what: str = "value") -> str:
        """'' if the key is absent."""
        value = self.get(key, "")
        if key in self.data and value not in choices:
            raise self.error(key, unknown(what, value, choices))
        return value

    def strings(self, key: str) -> tuple[str, ...]:
        values = self.data.get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise self.error(key, "must be a list of strings")
        return tuple(values)

    def table(self, key: str, keys: Collection[str] | None) -> "Table":
        return Table(self.data.get(key, {}), self.file, f"{self.path}.{key}", keys)

    def tables(self, key: str, keys: Collection[str]) -> list["Table"]:
        rows: list[object] = self.get(key, [])
        return [
            Table(row, self.file, f"{self.path}.{key}[{n}]", keys) for n, row in enumerate(rows)
        ]
