"""How often each target was built, over all builds so far."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from packaging_tool.base.atomic import write_text
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.tables import read_text

from .outcome import TargetStatistics
from .runner import Job

VERSION = 1


def read_statistics(path: Path) -> dict[str, TargetStatistics]:
    if not path.exists():
        return {}
    try:
        data = json.loads(read_text(path))
        if data["version"] != VERSION:
            raise ValueError(
                f"it has version {data['version']!r}, and this release reads {VERSION}"
            )
        return {name: _target(row) for name, row in data["targets"].items()}
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        problem = f"cannot read the build statistics ({error}); move the file to start afresh"
        raise ConfigError(f"{path}: {problem}") from error


def _target(row: dict[str, Any]) -> TargetStatistics:
    defaults = asdict(TargetStatistics())
    return TargetStatistics(**{key: type(value)(row[key]) for key, value in defaults.items()})


def record_build(
    path: Path, statistics: dict[str, TargetStatistics], targets: Iterable[str], jobs: Sequence[Job]
) -> None:
    for name in targets:
        entry = statistics.setdefault(name, TargetStatistics())
        own = sorted((job for job in jobs if job.edge.target == name), key=lambda job: job.start)
        if own:
            entry.built += 1
            entry.streak += 1
            entry.last_seconds = round(sum(job.seconds for job in own), 3)
            entry.total_seconds = round(entry.total_seconds + entry.last_seconds, 3)
            entry.last_reason = own[0].reason
        else:
            entry.up_to_date += 1
            entry.streak = 0
    data = {
        "version": VERSION,
        "targets": {name: asdict(record) for name, record in statistics.items()},
    }
    write_text(path, json.dumps(data, indent=2) + "\n")
