"""The setuptools entry point. Every build on the machine runs it, so it imports nothing early."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from setuptools import Distribution


def activate(distribution: "Distribution") -> None:
    path = os.path.join(distribution.src_root or os.curdir, "pyproject.toml")
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        text = file.read()
    if b"packaging-tool" in text and _has_build_table(text):
        from .setuptools_command import attach

        attach(distribution)


def _has_build_table(text: bytes) -> bool:
    import tomllib

    try:
        return "build" in tomllib.loads(text.decode("utf-8-sig"))["tool"]["packaging-tool"]
    except (ValueError, LookupError, TypeError):
        return False  # setuptools itself reports a file that does not parse
