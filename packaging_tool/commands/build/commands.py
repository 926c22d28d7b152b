"""The commands that compile and link the targets. Paths are relative to the build folder."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import dependencies
from .config import Kind, Project, Target
from .exports import hiding
from .graph import Contents, closure, contents
from .ninja_file import Edge, write_if_changed
from .toolchain import Toolchain, environment_words


def _linker(*words: str) -> list[str]:
    return [part for word in words for part in ("-Xlinker", word)]  # -Wl, would split at commas


@dataclass(frozen=True)
class Commands:
    """The edges of a project's ninja file."""

    project: Project
    toolchain: Toolchain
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
                f"{_generated(target)}/{name}" for target in tables for name in target.outputs
            ]
            for source in target.sources:
                output, path = self._object(target, source), self._relative(source)
                words = [*self._compiler(target, source), *_compiling(path, output)]
                title = f"compile {posixpath.relpath(source, self.project.root)}"
                yield Edge("compile", target.name, output, [path], words, title, generated)
            if target.bindings == dependencies.NANOBIND:
                runtime = self._nanobind(target)
                runtimes.setdefault(runtime.output, runtime)
            if target.kind is Kind.STATIC:
                output, objects = self.archive(target), self.objects(target)
                words = [*self.toolchain.ar, "qcs", output, *objects]
                yield Edge("archive", target.name, output, objects, words, f"archive {target.name}")
        yield from runtimes.values()

    def linking(self, tree: str, hosts: Mapping[str, str], flags: Sequence[str]) -> Iterator[Edge]:
        for target in self.project.linked:
            yield self._link(tree, target, contents(self.project, target, hosts), flags)

    def _relative(self, path: Path) -> str:
        # ninja misreads quotes and the like in a depfile, so the project's own place stays out.
        return posixpath.relpath(path, self.folder.resolve())

    def _object(self, target: Target, source: Path) -> str:
        digest = _digest(posixpath.relpath(source, self.project.root))
        return f"objects/{target.name}/{digest}-{source.name}.o"

    def _include_path(self, target: Target) -> list[str]:
        visible = closure(self.project, target)
        words = [f"-I{_generated(target)}" for target in visible if target.kind is Kind.TABLEGEN]
        for flags in (*(target.flags for target in visible), self.project.flags):
            words += [f"-I{self._relative(folder)}" for folder in flags.include_dirs]
        return words

    def _generating(self, target: Target) -> Iterator[Edge]:
        llvm, source = self.toolchain.llvm, target.sources[0]
        tables = [other for other in closure(self.project, target) if other.kind is Kind.TABLEGEN]
        shared = [f"-I{self._relative(target.sources[0].parent)}" for target in tables]
        shared += [*self._include_path(target), f"-I{llvm.headers}"]
        shared += [f"-D{define}" for define in target.flags.defines]
        path = self._relative(source)
        for name, arguments in target.outputs.items():
            output = f"{_generated(target)}/{name}"
            words = [llvm.tablegen(target, arguments), *arguments, *shared, path]
            words += ["--write-if-changed", "-o", output, "-d", f"{output}.d"]
            yield Edge("generate", target.name, output, [path], words, f"generate {name}")

    def _python_flags(self) -> list[str]:
        words = ["-isystem", str(self.toolchain.python_include)]
        if oldest := self.project.limited_api:
            words.append(f"-DPy_LIMITED_API=0x{oldest[0]:02X}{oldest[1]:02X}0000")
        return words

    def _compiler(self, target: Target, source: Path) -> list[str]:
        project, toolchain, is_c = self.project, self.toolchain, source.suffix == ".c"
        visible = closure(project, target)
        words = [*toolchain.launcher, *(toolchain.cc if is_c else [*toolchain.cxx, "-std=c++17"])]
        words += ["-O2", "-fPIC", *self._include_path(target)]
        if target.kind is Kind.EXTENSION or target.bindings:
            words += self._python_flags()
        if target.bindings:
            words += dependencies.binding_flags(project, target)
        if target.bindings and target.kind is Kind.EXTENSION and not target.exports:
            words.append("-fvisibility=hidden")
        if any(target.llvm or target.mlir or target.kind is Kind.TABLEGEN for target in visible):
            words += toolchain.llvm.compile_flags(needs_rtti=bool(target.bindings))
        for other in visible:
            words += dependencies.package_flags(other, "--cflags")
        for flags in (project.flags, target.flags):
            words += [f"-D{define}" for define in flags.defines]
            words += [] if is_c else flags.compile
        words += environment_words("CPPFLAGS") + environment_words("CFLAGS" if is_c else "CXXFLAGS")
        return [*words, *self.profile_flags]

    def _nanobind(self, target: Target) -> Edge:
        """Its runtime is compiled once for all targets that would compile it alike."""
        words = [*self.toolchain.launcher, *self.toolchain.cxx, "-std=c++17", "-O2", "-fPIC"]
        words += ["-fvisibility=hidden", "-fno-strict-aliasing", "-DNB_BUILD"]
        words += self._python_flags() + dependencies.binding_flags(self.project, target)
        words += [f"-D{define}" for define in self.project.flags.defines]
        words += self.project.flags.compile
        words += environment_words("CPPFLAGS") + environment_words("CXXFLAGS")
        source = str(dependencies.nanobind_source(target))
        output = f"objects/nanobind-{_digest(' '.join(words))}.o"
        words += _compiling(source, output)
        return Edge("compile", target.name, output, [source], words, "compile nanobind")

    def _link(self, tree: str, target: Target, parts: Contents, flags: Sequence[str]) -> Edge:
        output = f"{tree}/{target.path}"
        # A registration's objects are linked directly, so that no unreferenced one is dropped.
        whole = [target, *parts.of_kind(Kind.REGISTRATION)]
        own = [name for target in whole for name in self.objects(target)]
        binders = [target for target in parts.chains if target.bindings == dependencies.NANOBIND]
        own += [self._nanobind(target).output for target in binders[:1]]
        own += map(self.archive, parts.of_kind(Kind.STATIC))
        users = [target for target in parts.chains if target.llvm or target.mlir]
        archives = _distinct(
            path for target in users for path in self.toolchain.llvm.archives(target)
        )
        prebuilt = _distinct(
            p for target in users for p in self.toolchain.llvm.shared_libraries(target)
        )
        shared = [*(f"{tree}/{library.path}" for library in parts.shared), *prebuilt]
        scripts, hiding_flags = self._hiding(target, archives)
        llvm = [*_linker("--start-group"), *archives, *_linker("--end-group")] if archives else []
        needed = [*_linker("--no-as-needed"), *shared]
        words = [*self.toolchain.cxx, *environment_words("CXXFLAGS"), *self.profile_flags, *flags]
        words += [*environment_words("LDFLAGS"), "-o", output, *hiding_flags, *own]
        # A target that names LLVM gets its own copy. A guest first borrows what is at hand.
        has_own = any(
            other.llvm or other.mlir for other in contents(self.project, target, {}).chains
        )
        words += [*llvm, *needed] if has_own else [*needed, *llvm]
        words += _linker("--as-needed") + (self.toolchain.llvm.system_libraries if archives else [])
        if target.kind is not Kind.PROGRAM:
            words += ["-shared", *_linker("-soname", posixpath.basename(target.path))]
        for folder in _search_path(target, parts, prebuilt):
            words += _linker("-rpath", folder)
        for other in parts.chains:
            words += [*dependencies.package_flags(other, "--libs"), *other.flags.link]
        words += self.project.flags.link
        inputs = [*own, *shared, *archives, *scripts]
        return Edge("link", target.name, output, inputs, words, f"link {output}")

    def _hiding(self, target: Target, archives: list[str]) -> tuple[list[str], list[str]]:
        """The files that keep the archives' symbols private, and the flags that use them."""
        if not archives or not target.hide_llvm:
            return [], []
        plan, script = hiding(target, archives), f"exports/{target.name}.map"
        write_if_changed(self.folder / script, plan.version_script.encode())
        files, words = [script], _linker(f"--version-script={script}")
        if plan.excluded:
            words += _linker(f"--exclude-libs={','.join(plan.excluded)}")
        if plan.wanted:
            files.append(wanted := f"exports/{target.name}.ld")
            write_if_changed(self.folder / wanted, f"EXTERN({' '.join(plan.wanted)})\n".encode())
            words.append(wanted)
        return files, words


def _search_path(target: Target, parts: Contents, prebuilt: list[str]) -> list[str]:
    here = posixpath.dirname(f"/{target.path}")
    folders = [
        posixpath.relpath(posixpath.dirname(f"/{target.path}"), here) for target in parts.shared
    ]
    own = ["$ORIGIN" if folder == "." else f"$ORIGIN/{folder}" for folder in folders]
    return _distinct([*own, *map(posixpath.dirname, prebuilt)])


def _generated(target: Target) -> str:
    return f"generated/{target.name}"


def _compiling(source: str, output: str) -> list[str]:
    return ["-MD", "-MF", f"{output}.d", "-c", source, "-o", output]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _distinct(paths: Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(map(str, paths)))
