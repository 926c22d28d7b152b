"""What a build decided, and its statistics."""

from collections.abc import Mapping

from ..outcomes import Built, TargetStatistics
from . import hosts, text
from .escaping import line


def outcome_text(outcome: Built, colour: bool = False) -> str:
    parts = [f"{name}: {hosts.as_text(choice)}" for name, choice in outcome.choices.items()]
    parts += ["".join(f"{line(row)}\n" for row in rows) for rows in outcome.duplicates]
    parts += [text.render(outcome.report, colour=colour)] if outcome.report else []
    return "\n".join(parts)


def statistics_text(statistics: Mapping[str, TargetStatistics]) -> str:
    width = max(map(len, ["target", *statistics]))
    lines = ["", f"{'target':{width}}  built  up to date     total      last"]
    for name, one in sorted(statistics.items(), key=lambda item: -item[1].total_seconds):
        times = f"{one.total_seconds:6.1f} s  {one.last_seconds:6.1f} s"
        lines.append(f"{name:{width}}  {one.built:5}  {one.up_to_date:10}  {times}")
    lines += [
        f"warning: {name} was rebuilt in each of the last {one.streak} builds: {one.last_reason}"
        for name, one in statistics.items()
        if one.always_rebuilds
    ]
    return "".join(f"{line(row)}\n" for row in lines)
