"""The commands that link the targets. Paths are relative to the build folder."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from packaging_tool.inputs.build_trees.objects import archive_index

from . import dependencies
from .commands import Commands
from .exports import hiding
from .graph import Contents, contents
from .ninja_file import Edge, write_if_changed
from .one_mlir import borrowers, c_api_of, prebuilt_parts
from .targets import Kind, Target
from .toolchain import environment_words


class Linking:
    """Links what `commands` compiles."""

    def __init__(self, commands: Commands) -> None:
        self._commands, self._project = commands, commands.project
        self._toolchain, self._folder = commands.toolchain, commands.folder

    def edges(self, tree: str, hosts: Mapping[str, str], flags: Sequence[str]) -> Iterator[Edge]:
        for target in self._project.linked:
            yield self._link(tree, target, hosts, flags)

    def _link(
        self, tree: str, target: Target, hosts: Mapping[str, str], flags: Sequence[str]
    ) -> Edge:
        output, parts = f"{tree}/{target.path}", contents(self._project, target, hosts)
        own, users = self._own_code(parts), prebuilt_parts(self._project, target, hosts)
        archives = _distinct(path for user in users for path in self._toolchain.llvm.archives(user))
        sharers = (
            []
            if target.kind is Kind.PLUGIN
            else [*users, *(part for part in parts.chains if part.mlir)]
        )
        prebuilt = _distinct(
            path for user in sharers for path in self._toolchain.llvm.shared_libraries(user)
        )
        libraries = list(parts.shared)
        if (c_api := c_api_of(self._project, target, hosts)) and c_api not in libraries:
            libraries.append(c_api)
        shared = [*(f"{tree}/{library.path}" for library in libraries), *prebuilt]
        scripts, hiding_flags = self._hiding(target, archives, own, hosts)
        llvm = [*_linker("--start-group"), *archives, *_linker("--end-group")] if archives else []
        needed = [*_linker("--no-as-needed"), *shared]
        words = [
            *self._toolchain.cxx,
            *environment_words("CXXFLAGS"),
            *self._commands.profile_flags,
            *flags,
        ]
        words += [*environment_words("LDFLAGS"), "-o", output, *hiding_flags, *own]
        if not own:
            words += ["-x", "c", os.devnull, "-x", "none"]  # the driver wants an input of its own
        # A target that names LLVM gets its own copy. A guest first borrows what is at hand.
        has_own = bool(prebuilt_parts(self._project, target, {}))
        words += [*llvm, *needed] if has_own else [*needed, *llvm]
        words += _linker("--as-needed") + (
            self._toolchain.llvm.system_libraries if archives else []
        )
        if target.kind is not Kind.PROGRAM:
            words += ["-shared", *_linker("-soname", posixpath.basename(target.path))]
        for folder in _search_path(target, libraries, prebuilt):
            words += _linker("-rpath", folder)
        for other in parts.chains:
            words += [*dependencies.package_flags(other, "--libs"), *other.flags.link]
        words += self._project.flags.link
        inputs = [*own, *shared, *archives, *scripts]
        return Edge("link", target.name, output, inputs, words, f"link {output}")

    def _own_code(self, parts: Contents) -> list[str]:
        # A registration's objects are linked directly, so that no unreferenced one is dropped.
        whole = [part for part in parts.chains if part.path or part.kind is Kind.REGISTRATION]
        own = [name for part in whole for name in self._commands.objects(part)]
        binders = [part for part in parts.chains if self._commands.has_a_runtime(part)]
        own += [self._commands.nanobind(part).output for part in binders[:1]]
        return [*own, *map(self._commands.archive, parts.of_kind(Kind.STATIC))]

    def _borrowed(self, library: Target, hosts: Mapping[str, str]) -> set[str]:
        """What the dependents' code refers to, and will not get from an LLVM of its own."""
        needed: set[str] = set()
        for user in borrowers(self._project, library, hosts):
            code = [
                self._folder / name for name in self._own_code(contents(self._project, user, hosts))
            ]
            names = self._toolchain.symbols("--undefined-only", code)
            for part in prebuilt_parts(self._project, user, hosts):
                for archive in self._toolchain.llvm.archives(part):
                    names.difference_update(archive_index(archive))
            needed |= names
        return needed

    def _hiding(
        self, target: Target, archives: list[str], own: list[str], hosts: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """The files that keep the archives' symbols private, and the flags that use them."""
        if not archives:
            return [], []
        borrowed = self._borrowed(target, hosts)
        if not target.hide_llvm and not borrowed:
            return [], []
        defined: set[str] = set()
        if borrowed:
            defined = self._toolchain.symbols(
                "--defined-only", [self._folder / name for name in own]
            )
        plan = hiding(target, archives, borrowed, defined)
        files, words = [], []
        if target.hide_llvm:
            files.append(script := f"exports/{target.name}.map")
            write_if_changed(self._folder / script, plan.version_script.encode())
            words += _linker(f"--version-script={script}")
            if plan.excluded:
                words += _linker(f"--exclude-libs={','.join(plan.excluded)}")
            if borrowed:  # what it lends must not be taken over by another MLIR
                words += _linker("-Bsymbolic")
        if plan.wanted:
            files.append(wanted := f"exports/{target.name}.ld")
            write_if_changed(self._folder / wanted, f"EXTERN({' '.join(plan.wanted)})\n".encode())
            words.append(wanted)
        return files, words


def _linker(*words: str) -> list[str]:
    return [part for word in words for part in ("-Xlinker", word)]  # -Wl, would split at commas


def _search_path(target: Target, libraries: list[Target], prebuilt: list[str]) -> list[str]:
    here = posixpath.dirname(f"/{target.path}")
    folders = [
        posixpath.relpath(posixpath.dirname(f"/{library.path}"), here) for library in libraries
    ]
    own = ["$ORIGIN" if folder == "." else f"$ORIGIN/{folder}" for folder in folders]
    return _distinct([*own, *map(posixpath.dirname, prebuilt)])


def _distinct(paths: Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(map(str, paths)))
