"""The results of reading code, kept as plain data so that a forked child can find them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from ..forking import in_a_child
from ..tracing import span

_Answer = TypeVar("_Answer")
_Known = dict[Hashable, object]


class Answers:
    """A question names an input file by its `id`, which is the same in the child."""

    def __init__(self) -> None:
        self._known: _Known = {}
        self._awaited: Callable[[], _Known | None] | None = None

    def to(self, question: Hashable, find: Callable[[], _Answer]) -> _Answer:
        if self._awaited and question not in self._known:
            with span("wait-for-child"):
                self._known |= self._awaited() or {}
            self._awaited = None
        if question not in self._known:
            self._known[question] = find()
        return cast(_Answer, self._known[question])

    @contextmanager
    def found_elsewhere(self, ask: Callable[[], object]) -> Iterator[None]:
        """A child runs `ask`. The first new question here waits for all that it has found."""

        def find() -> _Known:
            ask()
            return self._known

        with in_a_child(find) as self._awaited:
            try:
                yield
            finally:
                self._awaited = None
