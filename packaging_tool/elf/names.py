"""What a mangled name says."""

import re

_OUTER_SCOPE = re.compile(
    r"_Z(?:T[VISTCHW]|Thn?\d+_|Tvn?\d+_n?\d+_|G[VR]|GTt|Z|P|K)*(?:N[rVKRO]*)?(?:(S[tabsiod])|(\d+))"
)


def demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def scope_path(name: str) -> str:
    """A C++ name from its outermost namespace on, still mangled: `4llvm2cl...`. Else ''."""
    match = _OUTER_SCOPE.match(name)
    if not match:
        return ""
    return "3std" + name[match.end() :] if match[1] else name[match.start(2) :]


def mangled_scope(namespace: str) -> str:
    """`google::protobuf` as `scope_path` would start it."""
    return "".join(f"{len(part)}{part}" for part in namespace.split("::"))
