"""Predict duplicate-library crashes in native wheels.

The names in `__all__` are the whole public API.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .auditing.audit import audit
    from .base.errors import PackagingToolError
    from .base.findings import Copy, Finding, Report, Severity
    from .base.steps import Import, Load
    from .commands.resolve.outcome import Resolution
    from .commands.resolve.search import resolve
    from .inputs.packages.index import Index

__all__ = [
    "Copy",
    "Finding",
    "Import",
    "Index",
    "Load",
    "PackagingToolError",
    "Report",
    "Resolution",
    "Severity",
    "audit",
    "resolve",
]
_HOMES = {
    "audit": "auditing.audit",
    "PackagingToolError": "base.errors",
    "Import": "base.steps",
    "Load": "base.steps",
    "Index": "inputs.packages.index",
    "Resolution": "commands.resolve.outcome",
    "resolve": "commands.resolve.search",
}


def __getattr__(name: str) -> object:
    # Every setuptools build on the machine imports this package, for the plugin's entry point.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f".{_HOMES.get(name, 'base.findings')}", __name__), name)
