"""The link steps of a `build.ninja`, as CMake, Meson and our own builder write it."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError

from .steps import LinkStep, normal, read_text, step_of, words_of

_CONTINUATION = re.compile(r"(?<!\$)((?:\$\$)*)\$\r?\n *")
_STATEMENT = re.compile(r"^build (.*)\n((?:[ \t]+.*\n)*)", re.MULTILINE)
_INCLUDE = re.compile(r"^(?:include|subninja) +(.*)$", re.MULTILINE)
_TOKEN = re.compile(r"(?:\$.|[^$ :|])+|:|\|[|@]?")
_ESCAPE = re.compile(r"\$([ :$])")
_LINKING = re.compile(r"_LINKER|^link$|^archive$")
_CMAKE_RULE = re.compile(r"_LINKER__(.*)_[^_]*$")
_BUILD_TYPES = re.compile(r"^CMAKE_(?:BUILD_TYPE|CONFIGURATION_TYPES):\w+=(.+)", re.MULTILINE)
_OBJECT_FOLDER = re.compile(r"CMakeFiles/([^/]+)\.dir/|objects/([^/]+)/")
# The variables that hold a link's libraries: CMake's two, Meson's and ours.
_ARGUMENTS = ("LINK_PATH", "LINK_LIBRARIES", "LINK_FLAGS", "LINK_ARGS", "words")


def link_steps(tree: Path) -> Iterator[LinkStep]:
    files = [tree / "build.ninja", *sorted(tree.glob("build-*.ninja"))]  # one for each build type
    cache = tree / "CMakeCache.txt"
    listed = _BUILD_TYPES.findall(read_text(cache)) if cache.is_file() else []
    build_types = [name.strip() for names in listed for name in names.split(";")]
    for file in files:
        text = _CONTINUATION.sub(r"\1", read_text(file)) + "\n"
        included = (normal(tree / _plain(name)) for name in _INCLUDE.findall(text))
        files += [name for name in included if name not in files]
        if len(files) > limits.NINJA_FILES:
            raise InputError(f"{tree}: includes more than {limits.NINJA_FILES:,} ninja files")
        for head, body in _STATEMENT.findall(text):
            if step := _step(tree, head, body, build_types):
                yield step


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _step(tree: Path, head: str, body: str, build_types: list[str]) -> LinkStep | None:
    tokens = _TOKEN.findall(head)
    if ":" not in tokens[1:-1]:
        return None
    rule, *inputs = tokens[tokens.index(":") + 1 :]
    if not _LINKING.search(rule):
        return None
    inputs = inputs[: inputs.index("||")] if "||" in inputs else inputs
    explicit = inputs[: inputs.index("|")] if "|" in inputs else inputs
    variables = {
        name.strip(): value for name, _, value in (row.partition("=") for row in body.splitlines())
    }
    command = " ".join(_plain(variables.get(name, "")) for name in _ARGUMENTS)
    words = [*map(_plain, explicit), *words_of(command, tree)]
    output = normal(tree / _plain(tokens[0]))
    for name in build_types:  # which ends the name of a rule of CMake's, and may hold a `_`
        if rule.endswith(f"_{name}"):
            rule = rule.removesuffix(name)
    return step_of(output, _target(rule, words, output), words, tree)


def _target(rule: str, words: list[str], output: Path) -> str:
    if match := _CMAKE_RULE.search(rule):
        return re.sub(r"\.([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), match[1])
    owner = next(filter(None, map(_OBJECT_FOLDER.search, words)), None)
    return owner[owner.lastindex or 0] if owner else output.name.removeprefix("lib").split(".")[0]
