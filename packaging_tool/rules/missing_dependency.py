"""A library that a file needs is not among the inputs, so its bindings are not modelled."""

from collections.abc import Iterator

from ..findings import Severity
from .clash import Clash, Context


def check(context: Context) -> Iterator[Clash]:
    for _, link in context.links():
        for name in link.missing:
            yield Clash(
                Severity.NOTE,
                f"{name} was not found, so it is left out of the audit",
                "if it comes with another wheel, pass that with --with",
                {link.file: f"needs {name}"},
                name,
                [name],
            )
