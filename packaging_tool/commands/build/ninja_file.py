"""Write a ninja file in which every path and argument stays text."""

import json
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.errors import ConfigError

_RULES = """ninja_required_version = 1.10

rule compile
  command = $words
  description = $title
  depfile = $out.d
  deps = gcc

rule generate
  command = $words
  description = $title
  depfile = $out.d
  deps = gcc
  restat = 1

rule link
  command = $words
  description = $title

rule archive
  command = rm -f $out && $words
  description = $title
"""


@dataclass(frozen=True)
class Edge:
    """One command of the build."""

    rule: str  # generate, compile, link or archive
    target: str
    output: str
    inputs: Sequence[str]
    words: Sequence[str]
    title: str
    after: Sequence[str] = ()  # generated files; the depfile tells which of them it uses


def write_if_changed(path: Path, data: bytes) -> None:
    """An unchanged time stamp is what keeps ninja from rebuilding."""
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def ninja_text(edges: Iterable[Edge]) -> str:
    parts = [_RULES]
    for edge in edges:
        inputs = " ".join(map(_path, edge.inputs))
        if edge.after:
            inputs += " || " + " ".join(map(_path, edge.after))
        parts.append(
            f"build {_path(edge.output)}: {edge.rule} {inputs}\n"
            f"  words = {_value(shlex.join(edge.words))}\n"
            f"  title = {_value(edge.title)}\n"
        )
    return "\n".join(parts)


def compilation_database(edges: Iterable[Edge], folder: Path) -> str:
    entries = [
        {"directory": str(folder), "file": e.inputs[0], "output": e.output, "arguments": e.words}
        for e in edges
        if e.rule == "compile"
    ]
    return json.dumps(entries, indent=2) + "\n"


def _value(text: str) -> str:
    if not text.replace("\t", " ").isprintable():
        raise ConfigError(f"a path or flag holds a control character: {text!r}")
    return text.replace("$", "$$")


def _path(text: str) -> str:
    if "|" in text:
        raise ConfigError(f"ninja cannot name a path that holds '|': {text}")
    return _value(text).replace(" ", "$ ").replace(":", "$:")
