"""What a mangled name says."""

import re

# What can stand before a name's outermost scope: vtable, guard, thunk, nesting and qualifiers.
BEFORE_SCOPE = r"_Z(?:T[VISTCHW]|Thn?\d+_|Tvn?\d+_n?\d+_|G[VR]|GTt|Z|P|K)*(?:N[rVKRO]*)?"
# After a name, and before a project's: an alias that only that project's files know.
PRIVATE = ".private."


def scope_path(name: str) -> str:
    """A C++ name from its outermost scope on, still mangled: `4llvm2cl...`."""
    return re.sub(f"^{BEFORE_SCOPE}", "", name)


def mangled_scope(namespace: str) -> str:
    """`google::protobuf` as it stands in a mangled name."""
    return "".join(f"{len(part)}{part}" for part in namespace.split("::"))


def scope_pattern(namespace: str) -> str:
    return "S[tabsiod]" if namespace == "std" else mangled_scope(namespace)
