"""A project and its targets, as the build sees them."""

import enum
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.auditing.settings import Settings
from packaging_tool.base.tables import Table

AUTO = "auto"


class Kind(enum.StrEnum):
    """What a target is built into."""

    STATIC = "static-library"
    SHARED = "shared-library"
    EXTENSION = "extension"
    PROGRAM = "program"
    REGISTRATION = "registration"
    TABLEGEN = "tablegen"
    PLUGIN = "plugin"
    MLIR_PYTHON = "mlir-python"  # stands for several targets of the other kinds


class BuildType(enum.StrEnum):
    """How code is optimised. Each has a tree of its own."""

    RELEASE = "release"
    DEBUG = "debug"
    RELWITHDEBINFO = "relwithdebinfo"

    @property
    def has_debug_information(self) -> bool:
        return self is not BuildType.RELEASE

    @property
    def flags(self) -> list[str]:
        level = "-O0" if self is BuildType.DEBUG else "-O2"
        return [level, "-g"] if self.has_debug_information else [level]


@dataclass(frozen=True)
class Flags:
    """The compiler's and linker's settings of a target, or of all."""

    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()


@dataclass(eq=False)
class Target:
    """One entry of the `targets` table."""

    name: str
    kind: Kind
    table: Table  # for errors that name its keys
    sources: tuple[Path, ...] = ()  # a `.td` file that is not absolute is among LLVM's headers
    deps: tuple[str, ...] = ()
    flags: Flags = field(default_factory=Flags)
    llvm: tuple[str, ...] = ()
    mlir: tuple[str, ...] = ()
    path: str = ""  # where it is installed; empty unless it is linked
    host: str = ""
    hide_llvm: bool = True
    shares_llvm: bool = False  # it is a library through which its dependents get one LLVM
    exports: tuple[str, ...] = ()
    install: bool = True
    bindings: str = ""
    packages: tuple[str, ...] = ()  # of pkg-config
    # TableGen's headers and Python modules, with the arguments that make each.
    outputs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    python_outputs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    is_c_api: bool = False  # MLIR's Python bindings expect their MLIR in it
    lends_bindings: bool = False  # it holds nanobind's runtime for them


@dataclass(frozen=True)
class Upstream:
    """What an `mlir-python` target takes from MLIR's source."""

    table: Table
    folder: Path
    major: int
    files: dict[str, Path]  # by where each is installed


@dataclass(frozen=True)
class Project:
    """The whole build table, with the settings of its audit."""

    root: Path
    table: Table
    targets: dict[str, Target]
    flags: Flags
    python_dir: Path
    train: tuple[str, ...]
    pgo_in_wheels: bool
    fail_on: str
    settings: Settings
    identifier: str  # the project's name, as C can spell it
    links_shared_llvm: bool
    strip: bool
    bolt_in_wheels: bool
    limited_api: tuple[int, int] | None  # the oldest Python that an abi3 build is for
    upstream: list[Upstream]
    build_type: BuildType
    rebuilds_on_import: bool

    @property
    def folder(self) -> Path:
        """Where it is built."""
        name = str(sysconfig.get_config_var("SOABI"))
        if self.build_type is not BuildType.RELEASE:
            name += f"-{self.build_type}"
        return self.root / "build/packaging-tool" / name

    @property
    def python_files(self) -> list[str]:
        """What the build adds to the packages, besides the files that it links."""
        generated = (path for target in self.targets.values() for path in target.python_outputs)
        return [*generated, *(path for part in self.upstream for path in part.files)]

    @property
    def installed(self) -> list[str]:
        """All that the build puts into a wheel."""
        return [*(target.path for target in self.linked if target.install), *self.python_files]

    @property
    def linked(self) -> list[Target]:
        return [target for target in self.targets.values() if target.path]

    @property
    def registrations(self) -> list[Target]:
        return [target for target in self.targets.values() if target.kind is Kind.REGISTRATION]

    @property
    def packages(self) -> list[str]:
        """The top-level Python packages that the targets are installed into."""
        tops = {target.path.partition("/")[0] for target in self.linked}
        with_source = {top for top in tops if any((self.python_dir / top).rglob("*.py"))}
        return sorted(
            with_source | {path.partition("/")[0] for path in self.python_files if "/" in path}
        )
