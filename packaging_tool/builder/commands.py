"""The commands that compile and link the targets. Paths are relative to the build folder."""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..libraries.catalogue import libraries
from .config import Kind, Project, Target
from .graph import Contents, closure, contents
from .ninja_file import Edge, write_if_changed
from .toolchain import Toolchain, environment_words


def _linker(*words: str) -> list[str]:
    return [part for word in words for part in ("-Xlinker", word)]  # -Wl, would split at commas


@dataclass(frozen=True)
class Commands:
    project: Project
    toolchain: Toolchain
    folder: Path
    profile_flags: Sequence[str] = ()

    def objects(self, target: Target) -> list[str]:
        return [self._object(target, source) for source in target.sources]

    def archive(self, target: Target) -> str:
        return f"archives/lib{target.name}.a"

    def compiling(self) -> Iterator[Edge]:
        for target in self.project.targets.values():
            for source in target.sources:
                output = self._object(target, source)
                words = [*self._compiler(target, source), "-MD", "-MF", f"{output}.d"]
                words += ["-c", self._relative(source), "-o", output]
                title = f"compile {posixpath.relpath(source, self.project.root)}"
                yield Edge("compile", target.name, output, [self._relative(source)], words, title)
            if target.kind is Kind.STATIC:
                output, objects = self.archive(target), self.objects(target)
                words = [*self.toolchain.ar, "qcs", output, *objects]
                yield Edge("archive", target.name, output, objects, words, f"archive {target.name}")

    def linking(self, tree: str, hosts: Mapping[str, str]) -> Iterator[Edge]:
        for target in self.project.linked:
            yield self._link(tree, target, contents(self.project, target, hosts))

    def _relative(self, path: Path) -> str:
        # ninja misreads quotes and the like in a depfile, so the project's own place stays out.
        return posixpath.relpath(path, self.folder.resolve())

    def _object(self, target: Target, source: Path) -> str:
        relative = posixpath.relpath(source, self.project.root)
        digest = hashlib.sha256(relative.encode()).hexdigest()[:8]
        return f"objects/{target.name}/{digest}-{source.name}.o"

    def _compiler(self, target: Target, source: Path) -> list[str]:
        project, toolchain, is_c = self.project, self.toolchain, source.suffix == ".c"
        visible = closure(project, target)
        words = [*toolchain.launcher, *(toolchain.cc if is_c else [*toolchain.cxx, "-std=c++17"])]
        words += ["-O2", "-fPIC"]
        for flags in (*(one.flags for one in visible), project.flags):
            words += [f"-I{self._relative(folder)}" for folder in flags.include_dirs]
        if target.kind is Kind.EXTENSION:
            words += ["-isystem", str(toolchain.python_include)]
        if any(one.llvm or one.mlir for one in visible):
            words += toolchain.llvm.compile_flags
        for flags in (project.flags, target.flags):
            words += [f"-D{define}" for define in flags.defines]
            words += [] if is_c else flags.compile
        words += environment_words("CPPFLAGS") + environment_words("CFLAGS" if is_c else "CXXFLAGS")
        return [*words, *self.profile_flags]

    def _link(self, tree: str, target: Target, parts: Contents) -> Edge:
        output = f"{tree}/{target.path}"
        # A registration's objects are linked directly, so that no unreferenced one is dropped.
        whole = [target, *parts.of_kind(Kind.REGISTRATION)]
        own = [name for one in whole for name in self.objects(one)]
        own += map(self.archive, parts.of_kind(Kind.STATIC))
        shared = [f"{tree}/{library.path}" for library in parts.shared]
        users = [one for one in parts.chains if one.llvm or one.mlir]
        archives = list(
            dict.fromkeys(str(a) for one in users for a in self.toolchain.llvm.archives(one))
        )
        llvm = [*_linker("--start-group"), *archives, *_linker("--end-group")] if archives else []
        needed = [*_linker("--no-as-needed"), *shared]
        words = [*self.toolchain.cxx, *environment_words("CXXFLAGS"), *self.profile_flags]
        words += [*environment_words("LDFLAGS"), "-o", output, *own]
        # A target that names LLVM gets its own copy. A guest first borrows what is at hand.
        has_own = any(one.llvm or one.mlir for one in contents(self.project, target, {}).chains)
        words += [*llvm, *needed] if has_own else [*needed, *llvm]
        words += _linker("--as-needed") + (self.toolchain.llvm.system_libraries if archives else [])
        if target.kind is not Kind.PROGRAM:
            words += ["-shared", *_linker("-soname", posixpath.basename(target.path))]
        here = posixpath.dirname(f"/{target.path}")
        folders = [
            posixpath.relpath(posixpath.dirname(f"/{one.path}"), here) for one in parts.shared
        ]
        for folder in dict.fromkeys(folders):
            words += _linker("-rpath", "$ORIGIN" if folder == "." else f"$ORIGIN/{folder}")
        inputs = [*own, *shared, *archives]
        if archives and target.hide_llvm:
            inputs.append(script := f"exports/{target.name}.map")
            write_if_changed(self.folder / script, _version_script(target).encode())
            # Not all of LLVM's symbols have names that a pattern can tell.
            excluded = ",".join(map(posixpath.basename, archives))
            words += _linker(f"--version-script={script}", f"--exclude-libs={excluded}")
        for flags in (*(one.flags for one in parts.chains), self.project.flags):
            words += flags.link
        return Edge("link", target.name, output, inputs, words, f"link {output}")


def _version_script(target: Target) -> str:
    plain = [name for name in target.exports if "::" not in name]
    kept = [f"    {name};" for name in plain]
    kept += [f'    extern "C++" {{ {name}; }};' for name in target.exports if name not in plain]
    if target.kind is Kind.EXTENSION:
        kept, hidden = ["    PyInit_*;", "    PyModExport_*;", *kept], ["*"]
    else:
        hidden = [glob for one in libraries().values() if one.copy for glob in one.linker_globs]
    lines = ["{", *(["  global:", *kept] if kept else []), "  local:"]
    return "\n".join([*lines, *(f"    {glob};" for glob in hidden), "};", ""])
