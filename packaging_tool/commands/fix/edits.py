"""What is to change in one file. The writer makes it so, and the proof holds the result to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging_tool.base.errors import PackagingToolError


@dataclass(frozen=True, kw_only=True)
class Edits:
    """All of a file's planned changes."""

    hidden: frozenset[str] = frozenset()
    protected: frozenset[str] = frozenset()
    makes_local: bool = False  # the hidden ones, for a loader that ignores visibility
    clears_stack: bool = False
    names: Mapping[str, str] = field(default_factory=dict)  # of libraries: the new for the old
    search_paths: tuple[str, ...] = ()  # to add


class UnsafeRewriteError(PackagingToolError):
    """A file cannot be rewritten so that it provably stays what it was."""
