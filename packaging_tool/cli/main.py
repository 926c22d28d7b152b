"""The console scripts. Every error becomes a message and an exit status here."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import PackagingToolError
from ..report.escaping import printable

_COMMANDS = {
    "check": "predict clashes in wheels, folders or libraries",
    "bindings": "show which references bind from one file to another",
    "choose-host": "choose the shared object that hosts a static registration",
    "build": "build the targets in [tool.packaging-tool.build]",
    "fix": "repair clashing wheels without rebuilding them",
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


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        sys.stdout.write(f"packaging-tool {version('packaging-tool')}\n")
        parser.exit()


def _parser(program: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program,
        description=description,
        epilog="Exit status: 0 passed; 1 a finding, no host or no repair; 2 could not do the job.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    return parser


def _run(name: str, program: str, arguments: Sequence[str]) -> int:
    _tune_for_one_short_job()
    command = importlib.import_module(f".{name.replace('-', '_')}", __package__)
    parser = _parser(program, f"{_COMMANDS[name].capitalize()}.")
    command.configure(parser)
    options = parser.parse_intermixed_args(arguments)
    try:
        with _interrupts_first():
            status: int = command.run(options)
        sys.stdout.flush()
        if "lief" not in sys.modules:  # which would report its objects as leaked
            gc.freeze()  # freeing the model, object by object, would only delay the exit
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CANNOT_RUN
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _complain(program, f"{place}{error.strerror or error}")
    except PackagingToolError as error:
        return _complain(program, str(error))
    except KeyboardInterrupt:
        _complain(program, "interrupted")
        return 128 + signal.SIGINT
    return status


@contextmanager
def _interrupts_first() -> Iterator[None]:
    """An interrupt can leave `zipfile` unable to close, and its complaint would hide the cause."""
    try:
        yield
    except Exception as error:
        cause = error.__context__
        while cause and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__context__
        if not cause:
            raise
        sys.unraisablehook = lambda _: None  # it complains again when it is freed
        raise cause from None


def _complain(program: str, message: str) -> int:
    sys.stderr.write(f"{program}: error: {printable(message)}\n")
    return _CANNOT_RUN


def _tune_for_one_short_job() -> None:
    # Symbol tables and syntax trees are millions of objects that live until the end.
    gc.disable()
    # A thread that inflates needs the interpreter lock back after every chunk.
    sys.setswitchinterval(0.0001)
    # Unwinding removes the temporary files, which dying of the signal would not.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
