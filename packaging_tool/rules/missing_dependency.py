"""A library that a file needs is not among the inputs, so its bindings are not modelled."""

from collections.abc import Iterator

from ..facts import Fact
from ..findings import Severity
from .clash import Clash, Rule
from .context import Context


def check(context: Context) -> Iterator[Clash]:
    for _, loaded in context.loads:
        for name in loaded.needs.missing:
            evidence = {loaded.file: Fact("needs", name=name)}
            headline = Fact("not-found", name=name)
            yield Clash(Severity.NOTE, headline, Fact("pass-it"), evidence, name, [name])


RULE = Rule("missing-dependency", 110, check, is_about_a_name=True)
