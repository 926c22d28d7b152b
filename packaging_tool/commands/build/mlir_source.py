"""What the user's copy of MLIR's source says of its Python bindings."""

import ast
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.base.tables import read_text

NATIVE = "lib/Bindings/Python"
PYTHON = "python/mlir"
LICENCE = "LICENSE.TXT"
DECLARATIONS = "python/CMakeLists.txt"
VERSION_FILE = "../cmake/Modules/LLVMVersion.cmake"
# For a copy of `mlir/` alone: a file of the bindings, and the first version that has it.
_FIRST_SEEN_IN = (("Globals.cpp", 22), ("NanobindUtils.h", 20), ("Rewrite.cpp", 19), ("", 18))
_CALL = re.compile(r"^\s*declare_mlir_(\w+)\(([^)]*)\)", re.MULTILINE)
_KEYWORD = re.compile(r"_?[A-Z]+(_[A-Z]+)+|SOURCES|DEPENDS")
_DIALECTS = "MLIRPythonSources.Dialects."
_CORE = "MLIRPythonSources.Core"


@dataclass(frozen=True)
class Declaration:
    """One `declare_mlir_...` call of upstream's CMake."""

    function: str
    values: dict[str, list[str]]  # by keyword; "" has the words before the first

    def first(self, keyword: str) -> str:
        return next(iter(self.values.get(keyword, ())), "")

    @property
    def group(self) -> str:
        """The dialect that it belongs to; "core" for the rest of the API; else empty."""
        parent = self.first("ADD_TO_PARENT")
        if parent.startswith(_CORE):
            return "core"
        for name in (parent, self.first("")):
            if name.startswith(_DIALECTS):
                return name.removeprefix(_DIALECTS).partition(".")[0]
        return self.first("DIALECT_NAME")

    @property
    def is_native(self) -> bool:
        return self.function == "python_extension"


def major_version(folder: Path) -> int:
    if (file := folder / VERSION_FILE).is_file() and (
        match := re.search(r"set\(LLVM_VERSION_MAJOR (\d+)", read_text(file))
    ):
        return int(match[1])
    return next(major for name, major in _FIRST_SEEN_IN if (folder / NATIVE / name).exists())


def declarations(folder: Path) -> Iterator[Declaration]:
    text = re.sub(r"#.*", "", read_text(folder / DECLARATIONS))
    for function, arguments in _CALL.findall(text):
        values: dict[str, list[str]] = {"": []}
        keyword = ""
        for word in shlex.split(arguments):
            if _KEYWORD.fullmatch(word):
                values[keyword := word] = []
            else:
                values[keyword].append(word)
        yield Declaration(function, values)


def python_files(folder: Path, declaration: Declaration) -> list[Path]:
    root = folder / PYTHON
    files = [root / name for name in declaration.values.get("SOURCES", ())]
    for pattern in declaration.values.get("SOURCES_GLOB", ()):
        subfolder, _, name = pattern.rpartition("/")
        files += sorted((root / subfolder).rglob(name))
    return files


def dialect_modules(folder: Path, declaration: Declaration) -> set[str]:
    """The modules and packages directly below `dialects` that its files make up."""
    paths = (file.relative_to(folder / PYTHON) for file in python_files(folder, declaration))
    return {Path(path.parts[1]).stem for path in paths if path.parts[0] == "dialects"}


def imported_dialect_modules(folder: Path, declaration: Declaration) -> set[str]:
    """Likewise, those that its files import."""
    names: list[str] = []
    for file in (file for file in python_files(folder, declaration) if file.suffix == ".py"):
        package = ".".join(file.parent.relative_to(folder / "python").parts)
        for node in ast.walk(_parsed(file)):
            if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(package.split(".")):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += (f"{module}.{alias.name}" for alias in node.names)
    return {name.split(".")[2] for name in names if name.startswith("mlir.dialects.")}


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(read_text(file))
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}: {error.msg}") from error


def generated(
    folder: Path, declaration: Declaration
) -> Iterator[tuple[Path, str, tuple[str, ...]]]:
    """Each `.td` file, the module that it gives, and TableGen's arguments."""
    table, dialect = declaration.first("TD_FILE"), declaration.first("DIALECT_NAME")
    if not table:
        return
    extension = declaration.first("EXTENSION_NAME")
    stem = f"{table.rpartition('/')[0]}/_{extension or dialect}"
    arguments = ["-gen-python-op-bindings", f"-bind-dialect={dialect}"]
    if extension:
        arguments.append(f"-dialect-extension={extension}")
    yield folder / PYTHON / table, f"{stem}_ops_gen.py", tuple(arguments)
    if (
        "GEN_ENUM_BINDINGS" in declaration.values
        or "GEN_ENUM_BINDINGS_TD_FILE" in declaration.values
    ):
        table = declaration.first("GEN_ENUM_BINDINGS_TD_FILE") or table
        _, is_a_header, include_path = table.partition("../include/")
        source = Path(include_path) if is_a_header else folder / PYTHON / table
        yield source, f"{stem}_enum_gen.py", ("-gen-python-enum-bindings",)
