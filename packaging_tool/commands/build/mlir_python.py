"""Turn an `mlir-python` target into the extensions and tablegen targets of upstream's bindings."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging_tool.base.tables import unknown

from . import mlir_source
from .mlir_source import Declaration
from .targets import Kind, Target, Upstream

SOURCE_VARIABLE = "MLIR_SOURCE"
_BINDINGS = {19: "pybind11", 22: "nanobind"}  # the versions whose build has been tried
_UNDECLARED_C_API = ("CAPITransforms",)  # `_mlir` uses it, and upstream gets it by another way
_SUPPORT_EXPORTS = ("_Z*4mlir6python*", "_Z*8nanobind*", "_Z*3nb_*")


def expand_bindings(targets: dict[str, Target], root: Path, suffix: str) -> list[Upstream]:
    """Changes `targets` in place."""
    found = []
    for target in list(targets.values()):
        if target.kind is Kind.MLIR_PYTHON:
            del targets[target.name]
            found.append(_Bindings(target, targets, root, suffix).expand())
    return found


class _Bindings:
    """One target's share of upstream's source."""

    def __init__(self, target: Target, targets: dict[str, Target], root: Path, suffix: str) -> None:
        self._target, self._targets, self._suffix = target, targets, suffix
        table = target.table
        self._package = table.required("package")
        if not all(part.isidentifier() and part.isascii() for part in self._package.split(".")):
            raise table.error("package", f"'{self._package}' is not a dotted package name")
        self._place, self._domain = self._package.replace(".", "/"), self._package.replace(".", "_")
        libraries = [targets[name] for name in target.deps if targets[name].kind is Kind.SHARED]
        if len(libraries) != 1:
            raise table.error("deps", "must name one shared library, which will hold MLIR")
        self._c_api = libraries[0]
        self._folder = _source_folder(target, root)
        self._major = mlir_source.major_version(self._folder)
        if self._major not in _BINDINGS:
            supported = " and ".join(map(str, _BINDINGS))
            problem = f"{self._folder} is MLIR {self._major}; bindings are built for {supported}"
            raise table.error("mlir-source", problem)

    def expand(self) -> Upstream:
        self._c_api.is_c_api = self._c_api.shares_llvm = True
        files = {
            f"{self._place}/_mlir_libs/{mlir_source.LICENCE}": self._folder / mlir_source.LICENCE
        }
        added: list[Target] = []
        for declaration in self._chosen():
            if declaration.is_native:
                added.append(self._native(declaration))
                continue
            added += self._tables(declaration)
            for file in mlir_source.python_files(self._folder, declaration):
                files[f"{self._place}/{file.relative_to(self._folder / mlir_source.PYTHON)}"] = file
        self._targets |= {target.name: target for target in added}
        support = [target.name for target in added if target.lends_bindings]
        for target in self._targets.values():
            if target.bindings and self._uses_the_c_api(target):
                self._join_the_domain(target, support)
        return Upstream(self._target.table, self._folder, self._major, files)

    def _chosen(self) -> list[Declaration]:
        """With the dialects that the chosen ones import."""
        declared = list(mlir_source.declarations(self._folder))
        known = {declaration.group for declaration in declared} - {"", "core"}
        in_python = [found for found in declared if found.group in known and not found.is_native]
        dialect_of = {
            module: found.group
            for found in in_python
            for module in mlir_source.dialect_modules(self._folder, found)
        }
        wanted = list(self._target.table.strings("dialects"))
        for name in wanted:
            if name not in known:
                raise self._target.table.error("dialects", unknown("dialect", name, known))
            for own in (found for found in in_python if found.group == name):
                imported = mlir_source.imported_dialect_modules(self._folder, own)
                needed = {dialect_of[module] for module in imported if module in dialect_of}
                wanted += sorted(needed.difference(wanted))
        return [found for found in declared if found.group in ("core", "builtin", *wanted)]

    def _native(self, declaration: Declaration) -> Target:
        module, values = declaration.first("MODULE_NAME"), declaration.values
        names = (name for name in values["SOURCES"] if name.endswith(".cpp"))
        target = Target(
            f"{self._target.name}+{module}",
            Kind.EXTENSION,
            self._target.table,
            sources=tuple(self._folder / mlir_source.NATIVE / name for name in names),
            deps=self._target.deps,
            flags=self._target.flags,
            llvm=("support",),
            mlir=(*values.get("EMBED_CAPI_LINK_LIBS", ()), *_UNDECLARED_C_API),
            path=f"{self._place}/_mlir_libs/{module}{self._suffix}",
            bindings=_BINDINGS[self._major],
        )
        if "_PRIVATE_SUPPORT_LIB" not in values:
            return target
        flags = replace(
            target.flags,
            defines=(*target.flags.defines, "MLIR_CAPI_BUILDING_LIBRARY=1"),
            compile=(*target.flags.compile, "-fvisibility=hidden"),
        )
        path = f"{self._place}/_mlir_libs/lib{module}-{self._domain}.so"
        return replace(
            target,
            kind=Kind.SHARED,
            path=path,
            flags=flags,
            exports=_SUPPORT_EXPORTS,
            lends_bindings=True,
        )

    def _tables(self, declaration: Declaration) -> Iterator[Target]:
        for source, module, arguments in mlir_source.generated(self._folder, declaration):
            yield Target(
                f"{self._target.name}+{Path(module).stem}",
                Kind.TABLEGEN,
                self._target.table,
                sources=(source,),
                python_outputs={f"{self._place}/{module}": arguments},
            )

    def _uses_the_c_api(self, target: Target) -> bool:
        deps = (self._targets[name] for name in target.deps)
        return any(dep is self._c_api or self._uses_the_c_api(dep) for dep in deps)

    def _join_the_domain(self, target: Target, support: list[str]) -> None:
        """The project's own modules must find the types under the same package as upstream's do."""
        defines = [f"MLIR_PYTHON_PACKAGE_PREFIX={self._package}."]
        if target.bindings == "pybind11":
            # This is part of the key of its registry.
            defines.append(f'PYBIND11_COMPILER_TYPE="_{self._domain}"')
        elif support:
            defines += [
                f"NB_DOMAIN={self._domain}",
                f"MLIR_BINDINGS_PYTHON_DOMAIN={self._domain}",
                "NB_SHARED",
            ]
            target.deps += tuple(name for name in support if name != target.name)
        target.flags = replace(target.flags, defines=(*target.flags.defines, *defines))


def _source_folder(target: Target, root: Path) -> Path:
    given = os.environ.get(SOURCE_VARIABLE) or target.table.get("mlir-source", "")
    if not given:
        problem = f"is required, unless {SOURCE_VARIABLE} names llvm-project's mlir/ folder"
        raise target.table.error("mlir-source", problem)
    folder = root / given
    for part in mlir_source.NATIVE, mlir_source.DECLARATIONS, mlir_source.LICENCE:
        if not (folder / part).exists():
            problem = f"{folder} has no {part}, so it is not llvm-project's mlir/ folder"
            raise target.table.error("mlir-source", problem)
    return folder
