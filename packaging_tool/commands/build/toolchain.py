"""The compiler, ninja and a prebuilt LLVM, as this machine has them."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging_tool.base.errors import BuildError
from packaging_tool.base.tables import unknown
from packaging_tool.inputs.build_trees.archives import archive_index

from .config import command
from .targets import Project, Target

_CMAKE_TARGET = re.compile(r"add_library\(MLIR(\w+) STATIC IMPORTED\)")
_CMAKE_LINKS = re.compile(r'set_target_properties\(MLIR(\w+) [^)]*?LINK_LIBRARIES "([^"]*)"')
_CMAKE_NAME = re.compile(r"\b(MLIR|LLVM)(\w*)(?![\w:])")


def environment_words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BuildError(f"{variable}: {error}") from error


def program(words: Sequence[str], origin: str, package: str) -> list[str]:
    if not shutil.which(words[0]):
        raise BuildError(f"{words[0]} ({origin}) was not found; install {package}")
    return list(words)


def output_of(words: Sequence[str]) -> str:
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise BuildError(f"`{shlex.join(words)}` failed: {result.stderr.strip()[:500]}")
    return result.stdout.strip()


class Toolchain:
    """The programs of one build. Each is looked for when it is first needed."""

    def __init__(self, project: Project) -> None:
        if sys.platform != "linux":
            raise BuildError("the build makes ELF files, and runs only on Linux")
        self._project = project
        self.cxx = program(environment_words("CXX") or ["c++"], "CXX", "g++")
        self.ar = program(environment_words("AR") or ["ar"], "AR", "binutils")
        launcher = environment_words("CXX_LAUNCHER") or command(project.table, "launcher")
        self.launcher = launcher and program(launcher, "CXX_LAUNCHER or launcher", "it")

    @functools.cached_property
    def cc(self) -> list[str]:
        # The C++ driver, so that one compiler's profiles and flags serve all sources.
        words = environment_words("CC")
        return program(words, "CC", "gcc") if words else [*self.cxx, "-x", "c"]

    def symbols(self, objects: Sequence[Path]) -> list[tuple[str, str]]:
        """Each with its letter, by nm, which also reads link-time optimised objects."""
        if not objects:
            return []
        nm = program(environment_words("NM") or ["nm"], "NM", "binutils")
        text = output_of([*nm, "--portability", "--extern-only", *map(str, objects)])
        rows = (row.split() for row in text.splitlines() if row and not row.endswith(":"))
        return [(row[0], row[1]) for row in rows]

    @functools.cached_property
    def objcopy(self) -> list[str]:
        return program(environment_words("OBJCOPY") or ["objcopy"], "OBJCOPY", "binutils")

    @functools.cached_property
    def is_clang(self) -> bool:
        return "clang" in output_of([*self.cxx, "--version"])

    @functools.cached_property
    def ninja(self) -> str:
        import ninja

        # BIN_DIR is empty under pip's build isolation, which puts the program on PATH instead.
        folders = filter(None, (ninja.BIN_DIR, os.environ.get("PATH")))
        found = shutil.which("ninja", path=os.pathsep.join(folders))
        if not found:
            raise BuildError("ninja was not found; install the Python package ninja")
        return found

    @functools.cached_property
    def python_include(self) -> Path:
        folder = Path(sysconfig.get_path("include"))
        if not (folder / "Python.h").is_file():
            raise BuildError(f"Python.h is not in {folder}; install python3-dev")
        return folder

    @functools.cached_property
    def llvm(self) -> "PrebuiltLlvm":
        name = os.environ.get("LLVM_CONFIG") or self._project.table.get(
            "llvm-config", "llvm-config"
        )
        version = re.search(r"-\d+$", name)
        path = str(self._project.root / name) if "/" in name else name
        origin = "LLVM_CONFIG or llvm-config"
        return PrebuiltLlvm(
            program([path], origin, f"llvm{version[0] if version else ''}-dev")[0],
            self._project.links_shared_llvm,
        )


class PrebuiltLlvm:
    """An installed LLVM, and the MLIR beside it, as `llvm-config` describes them."""

    def __init__(self, config: str, is_shared: bool) -> None:
        self._is_shared = is_shared
        linking = "--link-shared" if is_shared else "--link-static"
        self._ask = functools.cache(lambda *words: output_of([config, linking, *words]))
        self._help = functools.cache(lambda tool: output_of([str(tool), "--help"]))
        self.folder = Path(self._ask("--libdir"))
        self.major = self._ask("--version").partition(".")[0]

    @property
    def programs(self) -> Path:
        return Path(self._ask("--bindir"))

    @property
    def headers(self) -> str:
        return self._ask("--includedir")

    def compile_flags(self, needs_rtti: bool) -> list[str]:
        defines = [word for word in self._ask("--cppflags").split() if word.startswith("-D")]
        rtti = [] if needs_rtti or self._ask("--has-rtti") == "YES" else ["-fno-rtti"]
        # Its headers lay classes out by NDEBUG, so that must be as it was when LLVM was built.
        assertions = [] if self._ask("--assertion-mode") == "ON" else ["-DNDEBUG"]
        return ["-isystem", self.headers, *defines, *rtti, *assertions]

    def tablegen(self, target: Target, arguments: Sequence[str]) -> str:
        """The one of this LLVM's two generators that knows the action."""
        names = (word.lstrip("-").partition("=")[0] for word in arguments)
        actions = [name for name in names if name.startswith("gen-")]
        tools = [self.programs / name for name in ("mlir-tblgen", "llvm-tblgen")]
        for tool in filter(Path.exists, tools):
            if set(actions) <= set(re.findall(r"gen-[\w-]+", self._help(tool))):
                return str(tool)
        problem = f"no TableGen in {self.programs} knows -{' -'.join(actions)}"
        if not tools[0].exists():
            problem += f"; install mlir-{self.major}-tools for mlir-tblgen"
        raise target.table.error("outputs", problem)

    def shared_libraries(self, target: Target) -> list[Path]:
        if not self._is_shared:
            return []
        found = [self.folder / "libMLIR.so"] if target.mlir else []
        found += [self.folder / name for name in self._ask("--libnames").split()]
        for path in found:
            if not path.is_file():
                raise BuildError(f'llvm-link is "shared", but there is no {path}')
        return found

    @property
    def system_libraries(self) -> list[str]:
        return self._ask("--system-libs", "support").split()

    def archives(self, target: Target) -> list[Path]:
        """For the target's `llvm` and `mlir` components, and all that those need."""
        known = self._ask("--components").split()
        for component in target.llvm:
            if component.lower() not in known:
                raise target.table.error("llvm", unknown("LLVM component", component, known))
        mlir, components = self._mlir_closure(target)
        if self._is_shared:  # libMLIR.so leaves out the C API
            return [self.folder / f"libMLIR{name}.a" for name in mlir if name.startswith("CAPI")]
        components |= {name.lower() for name in target.llvm} | {"support"}
        if "" in components:  # this MLIR links all of LLVM, so it does not say which parts
            llvm = sorted(self.folder.glob("libLLVM*.a"))
        else:
            llvm = [
                self.folder / name for name in self._ask("--libnames", *sorted(components)).split()
            ]
        if not (self.folder / "libLLVMSupport.a").is_file():
            raise BuildError(f"{self.folder} has no static LLVM; install llvm-{self.major}-dev")
        return [*(self.folder / f"libMLIR{name}.a" for name in mlir), *llvm]

    def archives_with(self, symbols: Iterable[str]) -> list[Path]:
        """Those that define the symbols."""
        wanted, found = set(symbols), []
        for path in sorted([*self.folder.glob("libMLIR*.a"), *self.folder.glob("libLLVM*.a")]):
            if defined := wanted.intersection(archive_index(path)):
                wanted -= defined
                found.append(path)
        return found

    def _mlir_closure(self, target: Target) -> tuple[list[str], set[str]]:
        names = [name.removeprefix("MLIR") for name in target.mlir]
        components = set()
        for name in names:
            if name not in self._mlir_links:
                raise target.table.error("mlir", unknown("MLIR library", name, self._mlir_links))
            for project, part in _CMAKE_NAME.findall(self._mlir_links[name]):
                if project == "LLVM":
                    components.add(part.lower())
                elif part in self._mlir_links and part not in names:
                    names.append(part)
        return names, components

    @functools.cached_property
    def _mlir_links(self) -> dict[str, str]:
        """llvm-config knows nothing of MLIR; only its CMake package lists its dependencies."""
        path = self.folder / "cmake/mlir/MLIRTargets.cmake"
        if not path.is_file():
            raise BuildError(
                f"MLIR was not found in {self.folder}; install libmlir-{self.major}-dev"
            )
        text = path.read_text(encoding="utf-8")
        links = dict(_CMAKE_LINKS.findall(text))
        return {name: links.get(name, "") for name in _CMAKE_TARGET.findall(text)}
