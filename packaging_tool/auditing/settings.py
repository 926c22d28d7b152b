"""`[tool.packaging-tool]`: the audit's settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.base.errors import ConfigError
from packaging_tool.base.findings import Severity
from packaging_tool.base.steps import Import, Load, parse_load
from packaging_tool.base.tables import Table, read_toml, unknown

FORMATS = ("text", "json", "github", "sarif", "markdown")
_KEYS = (
    *("fail-on", "format", "import", "load", "require", "with", "baseline", "severity", "ignore"),
    *("with-packages", "with-dependencies", "systems", "build"),
)


@dataclass(frozen=True)
class Ignore:
    """Findings that the user accepts."""

    rule: str
    reason: str
    files: tuple[str, ...] = ()
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    """How to audit, and what fails."""

    fail_on: Severity = Severity.ERROR
    format: str = "text"
    sequence: tuple[Import | Load, ...] = ()
    require: tuple[str, ...] = ()
    neighbours: tuple[Path, ...] = ()
    baseline: Path | None = None
    severities: dict[str, Severity] = field(default_factory=dict)
    ignores: tuple[Ignore, ...] = ()
    with_packages: tuple[str, ...] = ()
    with_dependencies: bool = False
    systems: tuple[Path, ...] = ()


def tool_table(path: Path) -> Table | None:
    tools = Table(read_toml(path).get("tool", {}), path, "tool", None)
    return tools.table("packaging-tool", _KEYS) if "packaging-tool" in tools.data else None


def load_settings(path: Path | None) -> Settings:
    """From `path`, or else from the current folder's `pyproject.toml` if there is one."""
    default = Path("pyproject.toml")
    table = tool_table(path or default) if path or default.is_file() else None
    if not table and path and path.name != default.name:
        raise ConfigError(f"{path}: there is no [tool.packaging-tool] table")
    return read_settings(table) if table else Settings()


def read_settings(table: Table) -> Settings:
    folder = table.file.parent
    levels = table.table("severity", None)
    for rule in levels.data:
        if rule not in _rule_names():
            raise table.error("severity", unknown("rule", rule, _rule_names()))
    baseline = table.get("baseline", "")
    return Settings(
        Severity(table.choice("fail-on", list(Severity), "severity") or Severity.ERROR),
        table.choice("format", FORMATS, "format") or "text",
        (*map(parse_load, table.strings("load")), *map(Import, table.strings("import"))),
        table.strings("require"),
        tuple(folder / path for path in table.strings("with")),
        folder / baseline if baseline else None,
        {rule: Severity(levels.choice(rule, list(Severity), "severity")) for rule in levels.data},
        tuple(map(_ignore, table.tables("ignore", ("rule", "reason", "files", "names")))),
        table.strings("with-packages"),
        table.get("with-dependencies", False),
        tuple(folder / path for path in table.strings("systems")),
    )


def _rule_names() -> Sequence[str]:
    # Importing the rules takes longer than a build with nothing to do.
    from packaging_tool.rules import RULE_NAMES

    return RULE_NAMES


def _ignore(table: Table) -> Ignore:
    rule = table.choice("rule", _rule_names(), "rule") or table.required("rule")
    return Ignore(rule, table.required("reason"), table.strings("files"), table.strings("names"))
