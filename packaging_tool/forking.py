"""Work on a second core, which threads cannot do in Python."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from .signals import ENDING

_Result = TypeVar("_Result")


def can_fork() -> bool:
    """Another thread may hold a lock that the child would then wait for forever."""
    if sys.platform != "linux" or signal.getsignal(signal.SIGCHLD) is not signal.SIG_DFL:
        return False
    return threading.active_count() == 1 and len(os.sched_getaffinity(0)) > 1


@contextmanager
def in_a_child(work: Callable[[], _Result]) -> Iterator[Callable[[], _Result | None]]:
    """Gives a function that waits for the result. That is None if the child failed.

    So the work must be such that the caller can also do it, and then meets the failure itself.
    """
    import pickle

    reading, writing = os.pipe()
    # Until the child has its own handlers, a signal would make it clean up after this process.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    try:
        child = os.fork()
    except OSError:
        child = None
    if child == 0:
        try:
            for number in ENDING:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(reading)
            with open(writing, "wb") as output:
                pickle.dump(work(), output)
        finally:
            os._exit(0)
    os.close(writing)

    def result() -> _Result | None:
        try:
            loaded: _Result = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            return None
        return loaded

    try:
        with open(reading, "rb") as pipe:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            yield result
    finally:
        if child:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
