"""End on a signal without leaving anything behind."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from .scratch import sweep

ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_postponed: list[int] | None = None


def unwind_on_signals() -> None:
    for number in ENDING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _interrupt(number: int, _: object) -> None:
    if _postponed is not None:
        _postponed.append(number)
        return
    for other in ENDING:  # a second one must not cut the clean-up short
        signal.signal(other, signal.SIG_IGN)
    sweep()
    raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """For code that cannot survive an exception: a signal takes effect when it is over."""
    global _postponed
    received: list[int] = []
    _postponed = received
    try:
        yield
    finally:
        _postponed = None
        if received:
            _interrupt(received[0], None)
