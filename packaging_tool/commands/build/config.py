"""`[tool.packaging-tool.build]`, checked and turned into targets."""

import enum
import glob
import graphlib
import re
import shlex
import sysconfig
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging_tool.auditing.settings import Settings, read_settings, tool_table
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.tables import Table, read_toml, unknown

AUTO = "auto"
FAIL_ON = ("error", "warning", "note", "never")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_NAME = re.compile(r"\w[\w+-]*", re.ASCII)
_EXPORT = re.compile(r"[\w:*?.$]+", re.ASCII)


class Kind(enum.StrEnum):
    """What a target is built into."""

    STATIC = "static-library"
    SHARED = "shared-library"
    EXTENSION = "extension"
    PROGRAM = "program"
    REGISTRATION = "registration"
    TABLEGEN = "tablegen"


_FLAG_KEYS = ("include-dirs", "defines", "cxxflags", "ldflags")
_BUILD_KEYS = (
    *_FLAG_KEYS,
    *("targets", "llvm-config", "llvm-link", "launcher", "python-dir", "fail-on", "pgo", "strip"),
)
_COMMON_KEYS = ("kind", "sources", "deps", "include-dirs", "defines")
_COMPILED_KEYS = ("cxxflags", "ldflags", "llvm", "mlir", "bindings", "pkg-config")
_LINKED_KEYS = (*_COMPILED_KEYS, "hide-llvm", "exports", "install")
_KIND_KEYS = {
    Kind.STATIC: _COMPILED_KEYS,
    Kind.SHARED: ("path", *_LINKED_KEYS),
    Kind.EXTENSION: ("module", *_LINKED_KEYS),
    Kind.PROGRAM: ("path", *_LINKED_KEYS),
    Kind.REGISTRATION: ("host", *_COMPILED_KEYS),
    Kind.TABLEGEN: ("outputs",),
}


@dataclass(frozen=True)
class Flags:
    """The compiler's and linker's settings of a target, or of all."""

    include_dirs: tuple[Path, ...]
    defines: tuple[str, ...]
    compile: tuple[str, ...]
    link: tuple[str, ...]


@dataclass(eq=False)
class Target:
    """One entry of the `targets` table."""

    name: str
    kind: Kind
    table: Table  # for errors that name its keys
    sources: tuple[Path, ...]
    deps: tuple[str, ...]
    flags: Flags
    llvm: tuple[str, ...]
    mlir: tuple[str, ...]
    path: str  # where it is installed; empty unless it is linked
    host: str
    hide_llvm: bool
    exports: tuple[str, ...]
    install: bool
    bindings: str
    packages: tuple[str, ...]  # of pkg-config
    outputs: dict[str, tuple[str, ...]]  # TableGen's, with the arguments that make each


@dataclass(frozen=True)
class Project:
    """The whole build table, with the settings of its audit."""

    root: Path
    table: Table
    targets: dict[str, Target]
    flags: Flags
    python_dir: Path
    train: tuple[str, ...]
    pgo_in_wheels: bool
    fail_on: str
    settings: Settings
    identifier: str  # the project's name, as C can spell it
    shares_llvm: bool
    strip: bool
    bolt_in_wheels: bool
    limited_api: tuple[int, int] | None  # the oldest Python that an abi3 build is for

    @property
    def linked(self) -> list[Target]:
        return [target for target in self.targets.values() if target.path]

    @property
    def registrations(self) -> list[Target]:
        return [target for target in self.targets.values() if target.kind is Kind.REGISTRATION]

    @property
    def packages(self) -> list[str]:
        """The top-level Python packages that the targets are installed into."""
        tops = {target.path.partition("/")[0] for target in self.linked}
        return sorted(top for top in tops if any((self.python_dir / top).rglob("*.py")))


def load_project(root: Path, limited_api: str = "") -> Project:
    """`limited_api` is setuptools' `py-limited-api`, if it was given outside the file."""
    file = root if root.is_file() else root / "pyproject.toml"
    tool = tool_table(file)
    if not tool or "build" not in tool.data:
        raise ConfigError(f"{file}: there is no [tool.packaging-tool.build] table")
    root = file.parent.resolve()
    table = tool.table("build", _BUILD_KEYS)
    listed = table.table("targets", None)
    if not listed.data:
        raise table.error("targets", "lists no target")
    whole = Table(read_toml(file), file, "", None)
    oldest = _limited_api(whole, limited_api)
    suffix = ".abi3.so" if oldest else str(sysconfig.get_config_var("EXT_SUFFIX"))
    targets = {name: _target(listed, name, root, suffix) for name in listed.data}
    _check_references(targets)
    tops = {target.path.partition("/")[0] for target in targets.values() if target.path}
    in_src = any(any((root / "src" / top).rglob("*.py")) for top in tops)
    python_dir = root / table.get("python-dir", "src" if in_src else ".")
    if not python_dir.is_dir():
        raise table.error("python-dir", f"{python_dir} is not a folder")
    pgo = table.table("pgo", ("train", "in-wheels", "bolt-in-wheels"))
    settings = read_settings(tool)
    name = whole.table("project", None).get("name", "") or min(tops, default=root.name)
    return Project(
        root,
        table,
        targets,
        _flags(table, root),
        python_dir,
        command(pgo, "train"),
        pgo.get("in-wheels", False),
        table.choice("fail-on", FAIL_ON) or "error",
        settings,
        re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII),
        table.choice("llvm-link", ("static", "shared")) == "shared",
        table.get("strip", False),
        pgo.get("bolt-in-wheels", False),
        oldest,
    )


def _limited_api(whole: Table, given: str) -> tuple[int, int] | None:
    options = whole.table("tool", None).table("distutils", None).table("bdist_wheel", None)
    tag = given or options.data.get("py-limited-api") or options.data.get("py_limited_api")
    if not tag:
        return None
    if not (match := re.fullmatch(r"cp3(\d+)", str(tag))):
        raise options.error("py-limited-api", f"'{tag}' is not a tag such as 'cp311'")
    return 3, int(match[1])


def command(table: Table, key: str) -> tuple[str, ...]:
    """A command given as a list, or as a string that is split like a shell's words."""
    if not isinstance(text := table.data.get(key), str):
        return table.strings(key)
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise table.error(key, str(error)) from error


def _flags(table: Table, root: Path) -> Flags:
    folders = tuple(root / folder for folder in table.strings("include-dirs"))
    for folder in folders:
        if not folder.is_dir():
            raise table.error("include-dirs", f"{folder} is not a folder")
    return Flags(folders, *map(table.strings, _FLAG_KEYS[1:]))


def _target(listed: Table, name: str, root: Path, suffix: str) -> Target:
    if not _NAME.fullmatch(name) or name == AUTO:
        raise listed.error(name, f"use letters, digits, '_', '-' and '+', and not '{AUTO}'")
    loose = listed.table(name, (*_COMMON_KEYS, *_LINKED_KEYS, "path", "module", "host", "outputs"))
    kind = Kind(loose.choice("kind", list(Kind), "kind") or loose.required("kind"))
    for key in loose.data.keys() - {*_COMMON_KEYS, *_KIND_KEYS[kind]}:
        raise loose.error(key, f"does not apply to a target of kind '{kind}'")
    for pattern in loose.strings("exports"):
        if not _EXPORT.fullmatch(pattern):
            raise loose.error("exports", f"'{pattern}' is not a symbol name or a glob of one")
    return Target(
        name,
        kind,
        loose,
        _table_source(loose, root) if kind is Kind.TABLEGEN else _sources(loose, root),
        loose.strings("deps"),
        _flags(loose, root),
        loose.strings("llvm"),
        loose.strings("mlir"),
        _installed_path(loose, kind, suffix),
        loose.get("host", AUTO) if kind is Kind.REGISTRATION else "",
        loose.get("hide-llvm", True),
        loose.strings("exports"),
        loose.get("install", True),
        loose.choice("bindings", ("nanobind", "pybind11")),
        loose.strings("pkg-config"),
        _outputs(loose) if kind is Kind.TABLEGEN else {},
    )


def _table_source(table: Table, root: Path) -> tuple[Path, ...]:
    names = table.strings("sources")
    if len(names) != 1:
        raise table.error("sources", "must name one .td file, which may include others")
    if not (root / names[0]).is_file():
        raise table.error("sources", f"'{names[0]}' is not a file")
    return (root / names[0],)


def _outputs(table: Table) -> dict[str, tuple[str, ...]]:
    outputs = table.table("outputs", None)
    if not outputs.data:
        raise table.error("outputs", 'is required, as in { "Passes.h.inc" = ["-gen-pass-decls"] }')
    for name in outputs.data:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or str(path) != name or not path.name:
            raise outputs.error(name, "must be a plain relative path, as an #include has it")
    return {name: outputs.strings(name) for name in outputs.data}


def _sources(table: Table, root: Path) -> tuple[Path, ...]:
    sources: dict[Path, None] = {}
    for pattern in table.strings("sources"):
        literal = [pattern] if (root / pattern).is_file() else []
        found = literal or sorted(glob.glob(pattern, root_dir=root, recursive=True))
        compilable = [root / name for name in found if name.endswith(SOURCE_SUFFIXES)]
        if not compilable:
            raise table.error("sources", f"'{pattern}' matches no C or C++ source file")
        sources |= dict.fromkeys(compilable)
    if not sources:
        raise table.error("sources", "is required")
    return tuple(sources)


def _installed_path(table: Table, kind: Kind, suffix: str) -> str:
    if kind is Kind.EXTENSION:
        module = table.required("module")
        if not all(part.isidentifier() for part in module.split(".")):
            raise table.error("module", f"'{module}' is not a dotted module name")
        return module.replace(".", "/") + suffix
    if kind in (Kind.SHARED, Kind.PROGRAM):
        path = PurePosixPath(table.required("path"))
        if path.is_absolute() or ".." in path.parts or not path.name or ":" in str(path):
            raise table.error("path", "must be a relative path inside the wheel, without ':'")
        return str(path)
    return ""


def _check_references(targets: dict[str, Target]) -> None:
    claimed: dict[str, str] = {}
    hosts = [
        n
        for n, target in targets.items()
        if target.kind in (Kind.SHARED, Kind.EXTENSION, Kind.PROGRAM)
    ]
    for name, target in targets.items():
        for dep in target.deps:
            if dep not in targets:
                raise target.table.error("deps", unknown("target", dep, targets))
            if targets[dep].kind not in (Kind.STATIC, Kind.SHARED, Kind.TABLEGEN):
                problem = f"'{dep}' is a {targets[dep].kind}; only libraries can be depended on, "
                problem += "and tablegen targets"
                raise target.table.error("deps", problem)
        if target.kind is Kind.REGISTRATION and target.host not in (AUTO, *hosts):
            raise target.table.error("host", unknown("host", target.host, (AUTO, *hosts)))
        # Libraries meet by file name, in whichever folder they are.
        place = target.path.rpartition("/")[2] if target.kind is Kind.SHARED else target.path
        if place and claimed.setdefault(place, name) != name:
            key = "module" if target.kind is Kind.EXTENSION else "path"
            raise target.table.error(key, f"{place} is also the file of '{claimed[place]}'")
    try:
        graphlib.TopologicalSorter(
            {name: target.deps for name, target in targets.items()}
        ).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise targets[cycle[0]].table.error(
            "deps", f"dependency cycle: {' -> '.join(cycle)}"
        ) from error
