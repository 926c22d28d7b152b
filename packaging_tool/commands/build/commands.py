"""The commands that compile and link the targets. Paths are relative to the build folder."""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.inputs.build_trees.objects import archive_index

from . import dependencies
from .exports import hiding
from .graph import Contents, closure, contents
from .ninja_file import Edge, write_if_changed
from .one_mlir import borrowers, c_api_of, prebuilt_parts
from .targets import Kind, Project, Target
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
                f"{_generated(table)}/{name}" for table in tables for name in table.outputs
            ]
            for source in target.sources:
                output, path = self._object(target, source), self._relative(source)
                words = [*self._compiler(target, source), *_compiling(path, output)]
                title = f"compile {posixpath.relpath(source, self.project.root)}"
                yield Edge("compile", target.name, output, [path], words, title, generated)
            if self._has_a_runtime(target):
                runtime = self._nanobind(target)
                runtimes.setdefault(runtime.output, runtime)
            if target.kind is Kind.STATIC:
                output, objects = self.archive(target), self.objects(target)
                words = [*self.toolchain.ar, "qcs", output, *objects]
                yield Edge("archive", target.name, output, objects, words, f"archive {target.name}")
        yield from runtimes.values()

    def linking(self, tree: str, hosts: Mapping[str, str], flags: Sequence[str]) -> Iterator[Edge]:
        for target in self.project.linked:
            yield self._link(tree, target, hosts, flags)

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

    def _own_code(self, parts: Contents) -> list[str]:
        # A registration's objects are linked directly, so that no unreferenced one is dropped.
        whole = [part for part in parts.chains if part.path or part.kind is Kind.REGISTRATION]
        own = [name for part in whole for name in self.objects(part)]
        binders = [part for part in parts.chains if self._has_a_runtime(part)]
        own += [self._nanobind(part).output for part in binders[:1]]
        return [*own, *map(self.archive, parts.of_kind(Kind.STATIC))]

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
        if any(
            other.llvm or other.mlir or other.is_c_api or other.kind in (Kind.TABLEGEN, Kind.PLUGIN)
            for other in visible
        ):
            words += toolchain.llvm.compile_flags(needs_rtti=bool(target.bindings))
        for other in visible:
            words += dependencies.package_flags(other, "--cflags")
        for flags in (project.flags, target.flags):
            words += [f"-D{define}" for define in flags.defines]
            words += [] if is_c else flags.compile
        words += environment_words("CPPFLAGS") + environment_words("CFLAGS" if is_c else "CXXFLAGS")
        return [*words, *self.profile_flags]

    def _has_a_runtime(self, target: Target) -> bool:
        """Whether it links nanobind's itself."""
        is_lent = any(other.lends_bindings for other in closure(self.project, target)[1:])
        return target.bindings == dependencies.NANOBIND and not is_lent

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

    def _link(
        self, tree: str, target: Target, hosts: Mapping[str, str], flags: Sequence[str]
    ) -> Edge:
        output, parts = f"{tree}/{target.path}", contents(self.project, target, hosts)
        own, users = self._own_code(parts), prebuilt_parts(self.project, target, hosts)
        archives = _distinct(path for user in users for path in self.toolchain.llvm.archives(user))
        sharers = (
            []
            if target.kind is Kind.PLUGIN
            else [*users, *(part for part in parts.chains if part.mlir)]
        )
        prebuilt = _distinct(
            path for user in sharers for path in self.toolchain.llvm.shared_libraries(user)
        )
        libraries = list(parts.shared)
        if (c_api := c_api_of(self.project, target, hosts)) and c_api not in libraries:
            libraries.append(c_api)
        shared = [*(f"{tree}/{library.path}" for library in libraries), *prebuilt]
        scripts, hiding_flags = self._hiding(target, archives, own, hosts)
        llvm = [*_linker("--start-group"), *archives, *_linker("--end-group")] if archives else []
        needed = [*_linker("--no-as-needed"), *shared]
        words = [*self.toolchain.cxx, *environment_words("CXXFLAGS"), *self.profile_flags, *flags]
        words += [*environment_words("LDFLAGS"), "-o", output, *hiding_flags, *own]
        if not own:
            words += ["-x", "c", os.devnull, "-x", "none"]  # the driver wants an input of its own
        # A target that names LLVM gets its own copy. A guest first borrows what is at hand.
        has_own = bool(prebuilt_parts(self.project, target, {}))
        words += [*llvm, *needed] if has_own else [*needed, *llvm]
        words += _linker("--as-needed") + (self.toolchain.llvm.system_libraries if archives else [])
        if target.kind is not Kind.PROGRAM:
            words += ["-shared", *_linker("-soname", posixpath.basename(target.path))]
        for folder in _search_path(target, libraries, prebuilt):
            words += _linker("-rpath", folder)
        for other in parts.chains:
            words += [*dependencies.package_flags(other, "--libs"), *other.flags.link]
        words += self.project.flags.link
        inputs = [*own, *shared, *archives, *scripts]
        return Edge("link", target.name, output, inputs, words, f"link {output}")

    def _borrowed(self, library: Target, hosts: Mapping[str, str]) -> set[str]:
        """What the dependents' code refers to, and will not get from an LLVM of its own."""
        needed: set[str] = set()
        for user in borrowers(self.project, library, hosts):
            code = [
                self.folder / name for name in self._own_code(contents(self.project, user, hosts))
            ]
            names = self.toolchain.symbols("--undefined-only", code)
            for part in prebuilt_parts(self.project, user, hosts):
                for archive in self.toolchain.llvm.archives(part):
                    names.difference_update(archive_index(archive))
            needed |= names
        return needed

    def _hiding(
        self, target: Target, archives: list[str], own: list[str], hosts: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """The files that keep the archives' symbols private, and the flags that use them."""
        borrowed = self._borrowed(target, hosts)
        if not archives or not (target.hide_llvm or borrowed):
            return [], []
        defined = self.toolchain.symbols(
            "--defined-only", [self.folder / name for name in own if borrowed]
        )
        plan = hiding(target, archives, borrowed, defined)
        files, words = [], []
        if target.hide_llvm:
            files.append(script := f"exports/{target.name}.map")
            write_if_changed(self.folder / script, plan.version_script.encode())
            words += _linker(f"--version-script={script}")
            if plan.excluded:
                words += _linker(f"--exclude-libs={','.join(plan.excluded)}")
            if borrowed:  # what it lends must not be taken over by another MLIR
                words += _linker("-Bsymbolic")
        if plan.wanted:
            files.append(wanted := f"exports/{target.name}.ld")
            write_if_changed(self.folder / wanted, f"EXTERN({' '.join(plan.wanted)})\n".encode())
            words.append(wanted)
        return files, words


def _search_path(target: Target, libraries: list[Target], prebuilt: list[str]) -> list[str]:
    here = posixpath.dirname(f"/{target.path}")
    folders = [
        posixpath.relpath(posixpath.dirname(f"/{library.path}"), here) for library in libraries
    ]
    own = ["$ORIGIN" if folder == "." else f"$ORIGIN/{folder}" for folder in folders]
    return _distinct([*own, *map(posixpath.dirname, prebuilt)])


def _generated(target: Target) -> str:
    return f"generated/{target.name}"


def generated_python(target: Target, path: str) -> str:
    return f"generated/{target.name}.python/{path}"


def _compiling(source: str, output: str) -> list[str]:
    return ["-MD", "-MF", f"{output}.d", "-c", source, "-o", output]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _distinct(paths: Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(map(str, paths)))
