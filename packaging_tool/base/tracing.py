"""Spans in Chrome's trace format, which Perfetto opens."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from .atomic import check_replaceable, write_text

_NOTHING = nullcontext()
_events: list[dict[str, object]] | None = None
_tracks: dict[str, int] = {}


@contextmanager
def recording(path: Path) -> Iterator[None]:
    """Write the spans of the enclosed work to `path`, even if that work fails."""
    global _events
    check_replaceable(path)
    _events = events = []
    _tracks.clear()
    try:
        yield
    finally:
        _events = None
        events += [
            {"name": "thread_name", "ph": "M", "pid": 1, "tid": tid, "args": {"name": track}}
            for track, tid in _tracks.items()
        ]
        write_text(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}))


def span(kind: str, **args: str) -> AbstractContextManager[None]:
    return _NOTHING if _events is None else _timed(kind, args)


def record(kind: str, track: str, start: float, seconds: float, args: dict[str, str]) -> None:
    """Add a finished span. `start` is on the clock of `time.perf_counter`."""
    if _events is not None:
        tid = _tracks.setdefault(track, len(_tracks) + 1)
        timing = {"ts": round(start * 1e6), "dur": round(seconds * 1e6)}
        _events.append({"name": kind, "ph": "X", "pid": 1, "tid": tid, **timing, "args": args})


@contextmanager
def _timed(kind: str, args: dict[str, str]) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        record(kind, threading.current_thread().name, start, time.perf_counter() - start, args)
