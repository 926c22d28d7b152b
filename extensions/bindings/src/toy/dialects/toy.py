"""The toy dialect. TableGen writes its operations."""

from ._toy_ops_gen import MarkOp

__all__ = ["MarkOp"]
