"""The commands that generate and compile code. Paths are relative to the build folder."""

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import dependencies
from .graph import closure
from .ninja_file import Edge
from .sharing import Sharing
from .targets import BuildType, Kind, Project, Target
from .toolchain import Toolchain, environment_words


@dataclass(frozen=True)
class Commands:
    """The edges of a project's ninja file, but for the links."""

    project: Project
    toolchain: Toolchain
    sharing: Sharing
    folder: Path
    profile_flags: Sequence[str] = ()

    def objects(self, target: Target) -> list[str]:
        return [self._object(target, source) for source in target.sources]

    def archive(self, target: Target) -> str:
        return f"archives/lib{target.name}.a"

    def compiling(self) -> Iterator[Edge]:
        runtimes: dict[str, Edge] = {}
        for target in self.project.targets.values():
            if target.kind is Kind.TABLEGEN:
                yield from self._generating(target)
                continue
            tables = [
                other for other in closure(self.project, target) if other.kind is Kind.TABLEGEN
            ]
            generated = [
                f"{_generated(table)}/{name}" for table in tables for name in table.outputs
            ]
            for source in target.sources:
                output, path = self._object(target, source), self._relative(source)
                words = [*self._compiler(target, source), *_compiling(path, output)]
                title = f"compile {posixpath.relpath(source, self.project.root)}"
                yield Edge("compile", target.name, output, [path], words, title, generated)
            if self.has_a_runtime(target):
                runtime = self.nanobind(target)
                runtimes.setdefault(runtime.output, runtime)
            if target.kind is Kind.STATIC:
                output, objects = self.archive(target), self.objects(target)
                words = [*self.toolchain.ar, "qcs", output, *objects]
                yield Edge("archive", target.name, output, objects, words, f"archive {target.name}")
        yield from runtimes.values()

    def _relative(self, path: Path) -> str:
        # ninja misreads quotes and the like in a depfile, so the project's own place stays out.
        return posixpath.relpath(path, self.folder.resolve())

    def _object(self, target: Target, source: Path) -> str:
        digest = _digest(posixpath.relpath(source, self.project.root))
        return f"objects/{target.name}/{digest}-{source.name}.o"

    def _include_path(self, target: Target) -> list[str]:
        visible = closure(self.project, target)
        words = [f"-I{_generated(other)}" for other in visible if other.kind is Kind.TABLEGEN]
        for flags in (*(other.flags for other in visible), self.project.flags):
            words += [f"-I{self._relative(folder)}" for folder in flags.include_dirs]
        return words

    def _generating(self, target: Target) -> Iterator[Edge]:
        llvm, source = self.toolchain.llvm, self._table_file(target)
        tables = [other for other in closure(self.project, target) if other.kind is Kind.TABLEGEN]
        shared = [f"-I{self._relative(self._table_file(table).parent)}" for table in tables]
        shared += [*self._include_path(target), f"-I{llvm.headers}"]
        shared += [f"-D{define}" for define in target.flags.defines]
        path = self._relative(source)
        outputs = {f"{_generated(target)}/{name}": words for name, words in target.outputs.items()}
        outputs |= {
            generated_python(target, name): words for name, words in target.python_outputs.items()
        }
        for output, arguments in outputs.items():
            words = [llvm.tablegen(target, arguments), *arguments, *shared, path]
            words += ["--write-if-changed", "-o", output, "-d", f"{output}.d"]
            yield Edge(
                "generate",
                target.name,
                output,
                [path],
                words,
                f"generate {output.split('/', 2)[2]}",
            )

    def _table_file(self, target: Target) -> Path:
        file = Path(self.toolchain.llvm.headers, target.sources[0])
        if not file.is_file():
            raise target.table.error(
                "sources", f"'{target.sources[0]}' is not a file, here or on the include path"
            )
        return file

    def _python_flags(self) -> list[str]:
        words = ["-isystem", str(self.toolchain.python_include)]
        if oldest := self.project.limited_api:
            words.append(f"-DPy_LIMITED_API=0x{oldest[0]:02X}{oldest[1]:02X}0000")
        return words

    def _compiler(self, target: Target, source: Path) -> list[str]:
        project, toolchain, is_c = self.project, self.toolchain, source.suffix == ".c"
        visible = closure(project, target)
        words = [*toolchain.launcher, *(toolchain.cc if is_c else [*toolchain.cxx, "-std=c++17"])]
        words += [*project.build_type.flags, "-fPIC", *self._include_path(target)]
        if target.kind is Kind.EXTENSION or target.bindings:
            words += self._python_flags()
        if target.bindings:
            words += dependencies.binding_flags(project, target)
        if target.bindings and target.kind is Kind.EXTENSION and not target.exports:
            words.append("-fvisibility=hidden")
        if any(map(self._sees_llvm, visible)):
            words += toolchain.llvm.compile_flags(needs_rtti=bool(target.bindings))
        elif project.build_type is not BuildType.DEBUG:
            words.append("-DNDEBUG")
        for other in visible:
            words += dependencies.package_flags(other, "--cflags")
        for flags in (project.flags, target.flags):
            words += [f"-D{define}" for define in flags.defines]
            words += [] if is_c else flags.compile
        words += environment_words("CPPFLAGS") + environment_words("CFLAGS" if is_c else "CXXFLAGS")
        return [*words, *self.profile_flags]

    def _sees_llvm(self, target: Target) -> bool:
        names_it = bool(target.llvm or target.mlir) or self.sharing.has_llvm(target)
        return names_it or target.kind in (Kind.TABLEGEN, Kind.PLUGIN)

    def has_a_runtime(self, target: Target) -> bool:
        """Whether it links nanobind's itself."""
        is_lent = any(other.lends_bindings for other in closure(self.project, target)[1:])
        return target.bindings == dependencies.NANOBIND and not is_lent

    def nanobind(self, target: Target) -> Edge:
        """Its runtime is compiled once for all targets that would compile it alike."""
        words = [*self.toolchain.launcher, *self.toolchain.cxx, "-std=c++17", "-fPIC"]
        words += self.project.build_type.flags
        words += ["-fvisibility=hidden", "-fno-strict-aliasing", "-DNB_BUILD"]
        words += self._python_flags() + dependencies.binding_flags(self.project, target)
        words += [f"-D{define}" for define in self.project.flags.defines]
        words += self.project.flags.compile
        words += environment_words("CPPFLAGS") + environment_words("CXXFLAGS")
        source = str(dependencies.nanobind_source(target))
        output = f"objects/nanobind-{_digest(' '.join(words))}.o"
        words += _compiling(source, output)
        return Edge("compile", target.name, output, [source], words, "compile nanobind")


def _generated(target: Target) -> str:
    return f"generated/{target.name}"


def generated_python(target: Target, path: str) -> str:
    return f"generated/{target.name}.python/{path}"


def _compiling(source: str, output: str) -> list[str]:
    return ["-MD", "-MF", f"{output}.d", "-c", source, "-o", output]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
