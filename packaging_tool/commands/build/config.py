"""`[tool.packaging-tool.build]`, checked and turned into targets."""

import glob
import graphlib
import re
import shlex
import sysconfig
from pathlib import Path, PurePosixPath

from packaging_tool.auditing.settings import read_settings, tool_table
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.tables import Table, read_toml, unknown

from .mlir_python import expand_bindings
from .targets import AUTO, BuildType, Flags, Kind, Project, Target, Upstream

FAIL_ON = ("error", "warning", "note", "never")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_NAME = re.compile(r"\w[\w+-]*", re.ASCII)
_EXPORT = re.compile(r"[\w:*?.$]+", re.ASCII)


_FLAG_KEYS = ("include-dirs", "defines", "cxxflags", "ldflags")
_BUILD_KEYS = (
    *_FLAG_KEYS,
    *("targets", "llvm-config", "llvm-link", "launcher", "python-dir", "fail-on", "pgo", "strip"),
    *("build-type", "rebuild-on-import"),
)
_COMMON_KEYS = ("kind", "sources", "deps", "include-dirs", "defines")
_COMPILED_KEYS = ("cxxflags", "ldflags", "llvm", "mlir", "bindings", "pkg-config")
_LINKED_KEYS = (*_COMPILED_KEYS, "hide-llvm", "exports", "install")
_KIND_KEYS = {
    Kind.STATIC: _COMPILED_KEYS,
    Kind.SHARED: ("path", "share-llvm", *_LINKED_KEYS),
    Kind.EXTENSION: ("module", *_LINKED_KEYS),
    Kind.PROGRAM: ("path", *_LINKED_KEYS),
    Kind.REGISTRATION: ("host", *_COMPILED_KEYS),
    Kind.TABLEGEN: ("outputs", "python-outputs"),
    Kind.PLUGIN: (
        "path",
        "program",
        "install",
        "cxxflags",
        "ldflags",
        "llvm",
        "mlir",
        "pkg-config",
    ),
    Kind.MLIR_PYTHON: ("package", "mlir-source", "dialects", "cxxflags", "ldflags"),
}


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
    flags = _flags(table, root)
    targets = {name: _target(listed, name, root, suffix, flags) for name in listed.data}
    _check_references(targets)
    upstream = expand_bindings(targets, root, suffix)
    _check_places(targets, upstream)
    places = (path for target in targets.values() for path in (target.path, *target.python_outputs))
    tops = {path.partition("/")[0] for path in places if path}
    in_src = any(any((root / "src" / top).rglob("*.py")) for top in tops)
    python_dir = root / table.get("python-dir", "src" if in_src else ".")
    if not python_dir.is_dir():
        raise table.error("python-dir", f"{python_dir} is not a folder")
    pgo = table.table("pgo", ("train", "in-wheels", "bolt-in-wheels"))
    settings = read_settings(tool)
    name = whole.table("project", None).get("name", "") or min(tops, default=root.name)
    return Project(
        root=root,
        table=table,
        targets=targets,
        flags=flags,
        python_dir=python_dir,
        train=command(pgo, "train"),
        pgo_in_wheels=pgo.get("in-wheels", False),
        fail_on=table.choice("fail-on", FAIL_ON) or "error",
        settings=settings,
        identifier=re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII),
        links_shared_llvm=table.choice("llvm-link", ("static", "shared")) == "shared",
        strip=table.get("strip", False),
        bolt_in_wheels=pgo.get("bolt-in-wheels", False),
        limited_api=oldest,
        upstream=upstream,
        build_type=BuildType(table.choice("build-type", list(BuildType)) or BuildType.RELEASE),
        rebuilds_on_import=table.get("rebuild-on-import", False),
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


def _target(listed: Table, name: str, root: Path, suffix: str, shared: Flags) -> Target:
    if not _NAME.fullmatch(name) or name == AUTO:
        raise listed.error(name, f"use letters, digits, '_', '-' and '+', and not '{AUTO}'")
    loose = listed.table(
        name, (*_COMMON_KEYS, *(key for keys in _KIND_KEYS.values() for key in keys))
    )
    kind = Kind(loose.choice("kind", list(Kind), "kind") or loose.required("kind"))
    for key in loose.data.keys() - {*_COMMON_KEYS, *_KIND_KEYS[kind]}:
        raise loose.error(key, f"does not apply to a target of kind '{kind}'")
    for pattern in loose.strings("exports"):
        if not _EXPORT.fullmatch(pattern):
            raise loose.error("exports", f"'{pattern}' is not a symbol name or a glob of one")
    flags = _flags(loose, root)
    if kind is Kind.TABLEGEN:
        sources = _table_source(loose, [root, *flags.include_dirs, *shared.include_dirs])
    else:
        sources = _sources(loose, root, kind)
    target = Target(
        name,
        kind,
        loose,
        sources=sources,
        deps=loose.strings("deps"),
        flags=flags,
        llvm=loose.strings("llvm"),
        mlir=loose.strings("mlir"),
        path=_installed_path(loose, kind, suffix),
        host=loose.get("host", AUTO) if kind is Kind.REGISTRATION else "",
        hide_llvm=loose.get("hide-llvm", True),
        shares_llvm=kind is Kind.SHARED and loose.get("share-llvm", True),
        exports=loose.strings("exports"),
        install=loose.get("install", True),
        bindings=loose.choice("bindings", ("nanobind", "pybind11")),
        packages=loose.strings("pkg-config"),
        outputs=_outputs(loose, "outputs"),
        python_outputs=_outputs(loose, "python-outputs"),
    )
    if kind is Kind.TABLEGEN and not target.outputs and not target.python_outputs:
        raise loose.error("outputs", 'is required, as in { "Passes.h.inc" = ["-gen-pass-decls"] }')
    return target


def _table_source(table: Table, folders: list[Path]) -> tuple[Path, ...]:
    names = table.strings("sources")
    if len(names) != 1:
        raise table.error("sources", "must name one .td file, which may include others")
    found = (folder / names[0] for folder in folders if (folder / names[0]).is_file())
    return (next(found, Path(names[0])),)


def _outputs(table: Table, key: str) -> dict[str, tuple[str, ...]]:
    outputs = table.table(key, None)
    for name in outputs.data:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or str(path) != name or not path.name:
            place = "as an #include has it" if key == "outputs" else "inside the wheel"
            raise outputs.error(name, f"must be a plain relative path, {place}")
    return {name: outputs.strings(name) for name in outputs.data}


def _check_places(targets: dict[str, Target], upstream: list[Upstream]) -> None:
    claimed = {path: "MLIR's own bindings" for part in upstream for path in part.files}
    for name, target in targets.items():
        # Libraries meet by file name, in whichever folder they are.
        linked = target.path.rpartition("/")[2] if target.kind is Kind.SHARED else target.path
        places = {linked: "module" if target.kind is Kind.EXTENSION else "path"}
        for place, key in (places | dict.fromkeys(target.python_outputs, "python-outputs")).items():
            if place and claimed.setdefault(place, f"'{name}'") != f"'{name}'":
                raise target.table.error(key, f"{place} is also the file of {claimed[place]}")


def _sources(table: Table, root: Path, kind: Kind) -> tuple[Path, ...]:
    sources: dict[Path, None] = {}
    for pattern in table.strings("sources"):
        literal = [pattern] if (root / pattern).is_file() else []
        found = literal or sorted(glob.glob(pattern, root_dir=root, recursive=True))
        compilable = [root / name for name in found if name.endswith(SOURCE_SUFFIXES)]
        if not compilable:
            raise table.error("sources", f"'{pattern}' matches no C or C++ source file")
        sources |= dict.fromkeys(compilable)
    if sources and kind is Kind.MLIR_PYTHON:
        raise table.error("sources", "does not apply here; put your own code in an extension")
    if not sources and kind not in (Kind.SHARED, Kind.MLIR_PYTHON):
        raise table.error("sources", "is required")
    return tuple(sources)


def _installed_path(table: Table, kind: Kind, suffix: str) -> str:
    if kind is Kind.EXTENSION:
        module = table.required("module")
        if not all(part.isidentifier() for part in module.split(".")):
            raise table.error("module", f"'{module}' is not a dotted module name")
        return module.replace(".", "/") + suffix
    if kind in (Kind.SHARED, Kind.PROGRAM, Kind.PLUGIN):
        path = PurePosixPath(table.required("path"))
        if path.is_absolute() or ".." in path.parts or not path.name or ":" in str(path):
            raise table.error("path", "must be a relative path inside the wheel, without ':'")
        return str(path)
    return ""


def _check_references(targets: dict[str, Target]) -> None:
    hosts = [n for n, target in targets.items() if target.path]
    for target in targets.values():
        for dep in target.deps:
            if dep not in targets:
                raise target.table.error("deps", unknown("target", dep, targets))
            if targets[dep].kind not in (Kind.STATIC, Kind.SHARED, Kind.TABLEGEN):
                problem = f"'{dep}' is a {targets[dep].kind}; only libraries can be depended on, "
                problem += "and tablegen targets"
                raise target.table.error("deps", problem)
        if target.kind is Kind.REGISTRATION and target.host not in (AUTO, *hosts):
            raise target.table.error("host", unknown("host", target.host, (AUTO, *hosts)))
    try:
        graphlib.TopologicalSorter(
            {name: target.deps for name, target in targets.items()}
        ).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise targets[cycle[0]].table.error(
            "deps", f"dependency cycle: {' -> '.join(cycle)}"
        ) from error
