"""The little room for thread-local data that glibc keeps for files that are opened later."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from packaging_tool.base.evidence import Doubt
from packaging_tool.inputs.model import Binary

from .objects import Failure, LoadedObject, Refusal

SURPLUS = 1664  # bytes, in every version
_ROUNDED_SURPLUS = 1712  # the most that rounding has been seen to leave
_OPTIONAL = 512  # of those, what TLS descriptors may take from glibc 2.32 on
_ALIGNMENT = 64
_MESSAGE = "cannot allocate memory in static TLS block"
_MUSL_MESSAGE = "initial-exec TLS resolves to dynamic definition"


@dataclass
class StaticTls:
    """Which files of a process have their thread-local data in the static block."""

    musl: bool  # which keeps no room at all
    taken: dict[Binary, int] = field(default_factory=dict)  # bytes of the surplus
    optional: int = 0

    def copy(self) -> "StaticTls":
        return replace(self, taken=dict(self.taken))

    def place(self, fresh: list[LoadedObject], is_start: bool) -> None:
        """Adds a failure to the first of the files that finds no room."""
        if is_start:  # a program's own libraries are given room when it starts
            self.taken |= {loaded.file: 0 for loaded in fresh if loaded.file.elf.tls}
            return
        files = {loaded.file for loaded in fresh}
        for loaded in fresh:
            for owner, size in self._unplaced(loaded, loaded.file.symbols.static_tls):
                self.taken[owner] = size
                if failure := self._failure(owner, is_fresh=owner in files):
                    loaded.failures.append(failure)
                    return
            for owner, size in self._unplaced(loaded, loaded.file.symbols.optional_static_tls):
                if self.optional + size <= _OPTIONAL and sum(self.taken.values()) + size <= SURPLUS:
                    self.taken[owner] = size
                    self.optional += size

    def _unplaced(
        self, loaded: LoadedObject, names: frozenset[str]
    ) -> Iterator[tuple[Binary, int]]:
        """The files that define these variables and have no room yet, with the bytes they need."""
        for owner in map(loaded.bindings.provider, sorted(names)):
            if owner and owner.elf.tls and owner not in self.taken:
                tls = owner.elf.tls
                yield owner, tls.memory_size + -tls.memory_size % max(tls.alignment, 1)

    def _failure(self, owner: Binary, is_fresh: bool) -> Failure | None:
        if self.musl:
            return Failure(Refusal.STATIC_TLS, owner, message=_MUSL_MESSAGE)
        others = tuple(file for file, size in self.taken.items() if size and file is not owner)
        failure = Failure(Refusal.STATIC_TLS, owner, others=others, message=_MESSAGE)
        total = sum(self.taken.values())
        is_overaligned = owner.elf.tls and owner.elf.tls.alignment > _ALIGNMENT
        if self.taken[owner] > _ROUNDED_SURPLUS or is_overaligned:
            return failure._replace(others=())
        if total > _ROUNDED_SURPLUS:
            return failure
        if total > SURPLUS:
            return failure._replace(only_if=Doubt("the loader's rounding leaves no spare bytes"))
        if not is_fresh:
            return failure._replace(
                others=(), only_if=Doubt(f"{owner} has used its own TLS already")
            )
        return None
