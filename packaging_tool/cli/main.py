"""The console scripts. Every error becomes a message and an exit status here."""

import argparse
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from packaging_tool.base.errors import PackagingToolError
from packaging_tool.base.scratch import sweep
from packaging_tool.base.signals import unwind_on_signals
from packaging_tool.base.wording import without_credentials
from packaging_tool.report.escaping import printable

_COMMANDS = {
    "check": "predict clashes in wheels, folders or libraries",
    "run": "run a command, and explain the clashes among the libraries that it loads",
    "bindings": "show which references bind from one file to another",
    "choose-host": "choose the shared object that hosts a static registration",
    "build": "build the targets in [tool.packaging-tool.build]",
    "fix": "repair clashing wheels without rebuilding them",
    "resolve": "find the newest versions of packages that work together",
    "explain": "describe a rule",
}
_CANNOT_RUN = 2


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments and arguments[0] in _COMMANDS:
        return _run(arguments[0], f"packaging-tool {arguments[0]}", arguments[1:])
    parser = _parser("packaging-tool", "Audit, build and repair native wheels.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(arguments)  # prints the help, the version or an error, and exits
    return _CANNOT_RUN


def check_dup_symbols(argv: Sequence[str] | None = None) -> int:
    return _run("check", "check-dup-symbols", sys.argv[1:] if argv is None else argv)


def check_dup_symbols_script() -> None:
    status = check_dup_symbols()
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # taking the interpreter apart would add a tenth to a small audit


class _Version(argparse.Action):
    """Like argparse's own, but looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        sys.stdout.write(f"packaging-tool {version('packaging-tool')}\n")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """Keeps a password out of the complaint about a flag."""

    def error(self, message: str) -> NoReturn:
        super().error(without_credentials(message))


def _parser(program: str, description: str) -> argparse.ArgumentParser:
    parser = _Parser(
        program,
        description=description,
        epilog="Exit status: 0 passed; 1 a finding, no host or no repair; 2 could not do the job.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    return parser


def _run(name: str, program: str, arguments: Sequence[str]) -> int:
    shows_traceback = False
    try:
        _tune_for_one_short_job()
        command = importlib.import_module(f".{name.replace('-', '_')}", __package__)
        parser = _parser(program, f"{_COMMANDS[name].capitalize()}.")
        parser.add_argument("--debug", action="store_true", help="log each search and load")
        command.configure(parser)
        parse = getattr(command, "parse", argparse.ArgumentParser.parse_intermixed_args)
        options = parse(parser, arguments)
        if shows_traceback := options.debug:
            logging.basicConfig(level=logging.DEBUG, handlers=[_LogHandler()], format="%(message)s")
        status: int = command.run(options)
        if sys.stdout:
            sys.stdout.flush()
        if "lief" not in sys.modules:  # which would report its objects as leaked
            gc.freeze()  # freeing the model, object by object, would only delay the exit
    except (Exception, KeyboardInterrupt) as error:
        sweep()
        if shows_traceback:
            logging.exception("failed")
        return _failed(program, error)
    return status


class _LogHandler(logging.Handler):
    """Keeps names from a wheel inert in the debug log too."""

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        rows = text.splitlines() if record.exc_info else [text]
        for row in rows:
            _say(f"debug: {printable(row)}")


def _failed(program: str, error: BaseException) -> int:
    cause: BaseException | None = error
    while cause and not isinstance(cause, KeyboardInterrupt):
        cause = cause.__context__
    if cause:
        # An interrupt can leave `zipfile` unable to close, and it complains again when it is freed.
        sys.unraisablehook = lambda _: None
        _say(f"{program}: error: interrupted")
        return 128 + signal.SIGINT
    if isinstance(error, OSError) and sys.stdout:
        _discard_output()
    if isinstance(error, BrokenPipeError):
        return _CANNOT_RUN
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        message = f"{place}{error.strerror or error}"
    elif isinstance(error, PackagingToolError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "out of memory"
    else:
        message = f"unexpected {type(error).__name__}: {error}; --debug shows where"
    _say(f"{program}: error: {printable(message)}")
    return _CANNOT_RUN


def _discard_output() -> None:
    """If it cannot be written now, Python would fail on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"{without_credentials(text)}\n")


def _tune_for_one_short_job() -> None:
    # Symbol tables and syntax trees are millions of objects that live until the end.
    gc.disable()
    # A thread that inflates needs the interpreter lock back after every chunk.
    sys.setswitchinterval(0.0001)
    unwind_on_signals()
    sys.stderr = sys.stderr or io.StringIO()  # None if it was closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
