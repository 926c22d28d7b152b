"""A small graph framework. Graphs are MLIR text in `func`, `arith` and its own `flow`."""

from ._pywrap_core import passes, run_pass
from ._pywrap_mlir import lower

__all__ = ["compile_graph", "lower", "optimize", "passes", "run_pass"]


def optimize(graph: str) -> str:
    """Fold constants, remove repeated work and form squares."""
    return run_pass("graph-optimization", graph)


def compile_graph(graph: str) -> str:
    """The graph as LLVM IR, without dead instructions."""
    from . import _pywrap_compile  # registers its pass, and is too large to load for everyone

    return run_pass(_pywrap_compile.PASS, lower(graph))
