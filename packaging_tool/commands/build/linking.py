"""The commands that link the targets. Paths are relative to the build folder."""

import functools
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging_tool.inputs.build_trees.archives import archive_index
from packaging_tool.known.catalogue import libraries, library_of, matches

from . import dependencies
from .commands import Commands
from .exports import linker_script, matching_exports, version_script
from .graph import contents
from .ninja_file import Edge, write_if_changed
from .private_names import private_name, referring_to
from .targets import Kind, Target
from .toolchain import environment_words

# The flags that choose a machine or a linker, or that turn link-time optimised objects into code.
_FOR_MERGING = ("-m", "--target", "--sysroot", "-fuse-ld", "-flto", "-O", "-g")


class _Loan(NamedTuple):
    """What a library's borrowers take from it."""

    names: set[str]
    aliases: dict[str, str]  # for those of the names that belong to LLVM or MLIR


class Linking:
    """Links what `commands` compiles into one tree. `hosts` maps registrations to targets."""

    def __init__(self, commands: Commands, tree: str, hosts: Mapping[str, str]) -> None:
        self._commands, self._project, self._sharing = commands, commands.project, commands.sharing
        self._toolchain, self._folder = commands.toolchain, commands.folder
        self._tree, self._hosts = tree, hosts
        self._index = functools.cache(lambda archive: archive_index(Path(archive)))
        self._needs = functools.cache(self._read_needs)
        self._loan = functools.cache(self._work_out_loan)

    def merging(self) -> Iterator[Edge]:
        """Each borrower's code as one object. These must have run before `edges` is called."""
        toolchain, flags = self._toolchain, self._project.flags
        for target in self._project.linked:
            code = self._own_code(target)
            if not code or not self._sharing.holder_of(target, self._hosts):
                continue
            given = [*flags.compile, *target.flags.compile, *flags.link, *target.flags.link]
            given += environment_words("CXXFLAGS") + environment_words("LDFLAGS")
            words = [*toolchain.cxx, "-r", "-nostdlib", "-fPIC"]
            words += [word for word in given if word.startswith(_FOR_MERGING)]
            if not toolchain.is_clang:
                words.append("-flinker-output=nolto-rel")
            output = self._merged(target)
            words += ["-o", output, *code]
            yield Edge("link", target.name, output, code, words, f"merge {target.name}")

    def edges(self, flags: Sequence[str], strips: bool) -> Iterator[Edge]:
        for target in self._project.linked:
            output = f"{self._tree}/{target.path}"
            if strips and self._project.build_type.has_debug_information:
                whole = f"unstripped/{target.path}"
                yield self._link(target, whole, flags)
                yield from self._splitting(target, whole, output)
            else:
                yield self._link(target, output, [*flags, "-s"] if strips else flags)

    def _splitting(self, target: Target, whole: str, output: str) -> Iterator[Edge]:
        objcopy, debug = self._toolchain.objcopy, f"debug/{target.path}.debug"
        words = [*objcopy, "--only-keep-debug", whole, debug]
        yield Edge("link", target.name, debug, [whole], words, f"keep {debug}")
        words = [*objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", whole, output]
        yield Edge("link", target.name, output, [whole, debug], words, f"strip {output}")

    def _link(self, target: Target, output: str, flags: Sequence[str]) -> Edge:
        parts, llvm = contents(self._project, target, self._hosts), self._archives(target)
        holder = self._sharing.holder_of(target, self._hosts)
        own = self._borrowing_code(target, holder) if holder else self._own_code(target)
        users = self._sharing.prebuilt_parts(target, self._hosts)
        if holder:
            users = [part for part in parts.chains if part.llvm or part.mlir]
        prebuilt = _distinct(
            path for user in users for path in self._toolchain.llvm.shared_libraries(user)
        )
        ours = list(dict.fromkeys(filter(None, [*parts.shared, holder])))
        shared = [*(f"{self._tree}/{library.path}" for library in ours), *prebuilt]
        scripts, hiding_flags = self._hiding(target, holder)
        grouped = [*_linker("--start-group"), *llvm, *_linker("--end-group")] if llvm else []
        needed = [*_linker("--no-as-needed"), *shared]

        words = [*self._toolchain.cxx, *environment_words("CXXFLAGS")]
        words += [*self._commands.profile_flags, *flags, *environment_words("LDFLAGS")]
        words += ["-o", output, *hiding_flags, *own]
        if not own:
            words += ["-x", "c", os.devnull, "-x", "none"]  # the driver wants an input of its own
        # A target that names LLVM gets its own copy. A guest first borrows what is at hand.
        has_own = bool(self._sharing.prebuilt_parts(target, {}))
        words += [*grouped, *needed] if has_own else [*needed, *grouped]
        words += _linker("--as-needed")
        if llvm:
            words += self._toolchain.llvm.system_libraries
        if target.kind is not Kind.PROGRAM:
            words += ["-shared", *_linker("-soname", posixpath.basename(target.path))]
        for folder in _search_path(target, ours, prebuilt):
            words += _linker("-rpath", folder)
        for other in parts.chains:
            words += [*dependencies.package_flags(other, "--libs"), *other.flags.link]
        words += self._project.flags.link
        inputs = [*own, *shared, *llvm, *scripts]
        return Edge("link", target.name, output, inputs, words, f"link {output}")

    def _archives(self, target: Target) -> list[str]:
        users = self._sharing.prebuilt_parts(target, self._hosts)
        return _distinct(path for user in users for path in self._toolchain.llvm.archives(user))

    def _own_code(self, target: Target) -> list[str]:
        parts = contents(self._project, target, self._hosts)
        # A registration's objects are linked directly, so that no unreferenced one is dropped.
        whole = [part for part in parts.chains if part.path or part.kind is Kind.REGISTRATION]
        own = [name for part in whole for name in self._commands.objects(part)]
        binders = [part for part in parts.chains if self._commands.has_a_runtime(part)]
        own += [self._commands.nanobind(part).output for part in binders[:1]]
        return [*own, *map(self._commands.archive, parts.of_kind(Kind.STATIC))]

    def _merged(self, target: Target) -> str:
        return f"merged/{self._tree}/{target.name}.o"

    def _borrowing_code(self, target: Target, holder: Target) -> list[str]:
        aliases = self._loan(holder).aliases
        if self._needs(target).isdisjoint(aliases):
            return self._own_code(target)
        renamed = f"merged/{self._tree}/{target.name}.private.o"
        data = (self._folder / self._merged(target)).read_bytes()
        write_if_changed(self._folder / renamed, referring_to(aliases, data))
        return [renamed]

    def _read_needs(self, borrower: Target) -> set[str]:
        """With its templates' static members, which must exist once: their address is a key."""
        merged = [self._folder / self._merged(borrower)] if self._own_code(borrower) else []
        return {
            name
            for name, kind in self._toolchain.symbols(merged)
            if kind == "U" or (kind in "uV" and name.startswith("_ZN") and _is_of_llvm(name))
        }

    def _work_out_loan(self, library: Target) -> _Loan:
        holder = self._sharing.holder_of(library, self._hosts) or library
        users = [user for user in self._sharing.borrowers(holder, self._hosts) if user != library]
        wanted = {name for user in users for name in self._needs(user)}
        if not wanted:
            return _Loan(set(), {})
        code = [self._folder / name for name in self._own_code(library)]
        own = wanted.intersection(
            name for name, kind in self._toolchain.symbols(code) if kind not in "Uvw"
        )
        prebuilt = wanted.intersection(
            name for archive in self._archives(library) for name in self._index(archive)
        )
        is_private = library is holder and library.hide_llvm
        private = prebuilt.union(filter(_is_of_llvm, own)) if is_private else set()
        return _Loan(own | prebuilt, {name: private_name(self._project, name) for name in private})

    def _hiding(self, target: Target, holder: Target | None) -> tuple[list[str], list[str]]:
        """The scripts that say what is linked in and exported, and the flags that use them."""
        archives = self._archives(target)
        borrows = holder and not self._needs(target).isdisjoint(self._loan(holder).aliases)
        if not archives and not borrows:
            return [], []
        loan = self._loan(target) if target.kind is Kind.SHARED else _Loan(set(), {})
        patterns = [*target.exports]
        for borrower in self._sharing.borrowers(target, self._hosts):
            patterns += borrower.exports
        indexes = {path: self._index(path) for path in archives if patterns or loan.names}
        asked = {name for names in indexes.values() for name in matching_exports(names, patterns)}
        wanted = asked | (set() if holder else loan.names)
        files, words = [], []
        if wanted:
            files.append(self._script(target, "ld", linker_script(wanted, loan.aliases)))
            words += files
        if not target.hide_llvm:
            return files, words

        kept = asked | {name for name in loan.names if name not in loan.aliases or _is_c_api(name)}
        # Not all of LLVM's symbols have names that a pattern can tell.
        giving = [path for path, names in indexes.items() if not wanted.isdisjoint(names)]
        hidden = {name for path in giving for name in indexes[path]} - kept
        text = version_script(target, kept.union(loan.aliases.values()), hidden)
        files.append(self._script(target, "map", text))
        words += _linker(f"--version-script={files[-1]}")
        if excluded := [posixpath.basename(path) for path in archives if path not in giving]:
            words += _linker(f"--exclude-libs={','.join(excluded)}")
        if loan.aliases:  # what it exports under a real name must not be taken over
            words += _linker("-Bsymbolic")
        return files, words

    def _script(self, target: Target, suffix: str, text: str) -> str:
        path = f"exports/{self._tree}/{target.name}.{suffix}"
        write_if_changed(self._folder / path, text.encode())
        return path


def _is_of_llvm(symbol: str) -> bool:
    library = library_of(symbol)
    return bool(library and library.copy)


def _is_c_api(symbol: str) -> bool:
    return any(matches(library.c_api, symbol) for library in libraries().values())


def _linker(*words: str) -> list[str]:
    return [part for word in words for part in ("-Xlinker", word)]  # -Wl, would split at commas


def _search_path(target: Target, ours: list[Target], prebuilt: list[str]) -> list[str]:
    here = posixpath.dirname(f"/{target.path}")
    folders = [posixpath.relpath(posixpath.dirname(f"/{library.path}"), here) for library in ours]
    own = ["$ORIGIN" if folder == "." else f"$ORIGIN/{folder}" for folder in folders]
    return _distinct([*own, *map(posixpath.dirname, prebuilt)])


def _distinct(paths: Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(map(str, paths)))
