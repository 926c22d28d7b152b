"""What the user's settings for uv and pip say about where packages come from, and nothing else."""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging_tool.base.errors import ConfigError
from packaging_tool.base.tables import read_text, read_toml

from .index import Index

_PLACES = ("index", "index-url", "extra-index-url", "find-links", "no-index")
_KEYS = (
    *_PLACES,
    *("index-strategy", "keyring-provider", "allow-insecure-host", "native-tls", "system-certs"),
    *("exclude-newer", "exclude-newer-package", "prerelease", "torch-backend", "offline"),
    *("dependency-metadata", "cache-dir", "no-cache", "http-proxy", "https-proxy", "no-proxy"),
)
# Each with the flag that takes it as a file.
_LISTS = {
    "constraint-dependencies": "constraints",
    "override-dependencies": "overrides",
    "exclude-dependencies": "excludes",
}
_PLACE_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_KEPT_VARIABLE = re.compile(
    r"UV_(\w*INDEX\w*|FIND_LINKS|CONSTRAINT|OVERRIDE|EXCLUDE\w*|KEYRING\w*|CREDENTIALS_DIR|\w*_TLS"
    r"|\w*_CERTS|INSECURE_HOST|HTTP_\w+|OFFLINE|PRERELEASE|TORCH_BACKEND|CACHE_DIR|GIT_LFS)"
)
_AS_PIP_DOES = "unsafe-best-match"  # the best version of any index
_TRUE = ("1", "true", "yes", "on")


@dataclass(repr=False)  # a URL may hold a password
class UserSettings:
    """The only settings that our calls of uv get."""

    table: dict[str, Any] = field(default_factory=dict)  # as in `uv.toml`
    lists: dict[str, list[str]] = field(default_factory=dict)  # of requirements, by flag
    environment: dict[str, str] = field(default_factory=dict)
    keeps_a_cache: bool = True

    @property
    def is_offline(self) -> bool:
        return bool(self.table.get("offline")) or _is_set("UV_OFFLINE")

    @property
    def equal_places(self) -> list[dict[str, object]]:
        """The settings for each index alone, if a release's files may come from any of them."""
        if self.table.get("index-strategy") != _AS_PIP_DOES:
            return []
        indexes = self.table.get("index", ())
        default = [index for index in indexes if index.get("default")]
        others = [[index | {"default": True}] for index in indexes if index not in default]
        return [{"index": each, "find-links": []} for each in (*others, default)]

    def add(self, table: dict[str, Any], folder: Path) -> None:
        """As uv merges files: an earlier value wins, and lists are joined."""
        for key, flag in _LISTS.items():
            self.lists.setdefault(flag, []).extend(table.get(key, ()))
        for part in table.get("pip", {}), table:
            for key in filter(part.__contains__, _KEYS):
                value = (
                    _absolute(part[key], folder) if key in (*_PLACES, "cache-dir") else part[key]
                )
                if isinstance(value, list):
                    self.table[key] = [*self.table.get(key, ()), *value]
                else:
                    self.table.setdefault(key, value)


def user_settings(index: Index, projects: Sequence[Path]) -> UserSettings:
    """`projects` are the folders of the project files that were given."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or _KEPT_VARIABLE.fullmatch(name)
    }
    settings = UserSettings(environment=kept)
    if index.url:  # anyone can read a command line, and the URL may hold a password
        kept["UV_DEFAULT_INDEX"] = index.url
        kept.pop("UV_INDEX_URL", None)
    own, systems = _uv_files(projects)
    for file in own:
        settings.add(_uv_table(file), file.parent)
    names_a_place = any(map(kept.get, _PLACE_VARIABLES)) or any(map(settings.table.get, _PLACES))
    if not names_a_place and not index.no_index:
        settings.add(_from_pip(), Path.cwd())
    for file in systems:
        settings.add(_uv_table(file), file.parent)
    settings.keeps_a_cache = not settings.table.pop("no-cache", False) and not _is_set(
        "UV_NO_CACHE"
    )
    if index.offline:
        settings.table["offline"] = True
    return settings


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in _TRUE


def _absolute(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_absolute(each, folder) for each in value]
    if isinstance(value, dict) and "url" in value:
        return value | {"url": _absolute(value["url"], folder)}
    if isinstance(value, str) and "://" not in value:
        return str(folder.absolute() / os.path.expanduser(value))
    return value


def _config_folders() -> tuple[Path, list[Path]]:
    """The user's, and the machine's."""
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA", "")), [Path(os.environ.get("PROGRAMDATA", ""))]
    home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    return home, list(map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")))


def _uv_files(projects: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The project's and the user's; and the machine's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)], []
    if _is_set("UV_NO_CONFIG"):
        return [], []
    home, others = _config_folders()
    own = []
    for start in map(Path.absolute, projects or [Path.cwd()]):
        names = ("uv.toml", "pyproject.toml")
        above = (folder / name for folder in (start, *start.parents) for name in names)
        own += [file for file in above if os.path.isfile(file) and _uv_table(file)][:1]
    own += filter(os.path.isfile, [home / "uv/uv.toml"])
    machines = (folder / "uv/uv.toml" for folder in (*others, Path("/etc")))
    return list(dict.fromkeys(own)), list(filter(os.path.isfile, machines))[:1]


def _uv_table(file: Path) -> dict[str, Any]:
    table = read_toml(file)
    return table.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else table


def _pip_files() -> Iterator[Path]:
    """A later one wins."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return
    home, others = _config_folders()
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    yield from (*(folder / "pip" / name for folder in others), Path("/etc", name))
    if not os.path.exists(named):
        yield from (Path(os.path.expanduser("~/.pip"), name), home / "pip" / name)
    yield Path(os.environ.get("VIRTUAL_ENV") or sys.prefix, name)
    yield Path(named)


def _from_pip() -> dict[str, Any]:
    """pip's settings, in uv's words."""
    values: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in filter(os.path.isfile, _pip_files()):
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(file))
        except configparser.Error as error:  # whose text would quote the line, password and all
            raise ConfigError(f"{file}: not a valid configuration of pip") from error
        for section in filter(parser.has_section, values):
            values[section] |= {key.replace("_", "-"): text for key, text in parser.items(section)}

    def words(key: str) -> list[str]:
        configured = (values["global"] | values["install"]).get(key, "")
        return os.environ.get(f"PIP_{key.upper().replace('-', '_')}", configured).split()

    def places(key: str) -> list[str]:
        """pip passes over a folder that is not there."""
        paths = {word: word.removeprefix("file://") for word in words(key)}
        return [word for word, path in paths.items() if "://" in path or os.path.exists(path)]

    table: dict[str, Any] = {
        "index": [{"url": url} for url in places("extra-index-url")],
        "find-links": places("find-links"),
        "allow-insecure-host": words("trusted-host"),
        "no-index": "".join(words("no-index")).lower() in _TRUE,
    }
    if table["index"]:
        table["index-strategy"] = _AS_PIP_DOES
    table["index"] += [{"url": url, "default": True} for url in words("index-url")]
    return {key: value for key, value in table.items() if value}
