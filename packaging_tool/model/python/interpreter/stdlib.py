"""The standard library's constants and side-effect-free functions, as they are on Linux."""

import posixpath
from collections.abc import Callable
from pathlib import PurePosixPath

from packaging_tool.base import limits
from packaging_tool.inputs.model import PREFIX, SITE
from packaging_tool.model.python.source.modules import WILDCARD, ModuleIndex

from .operators import exists, listing
from .values import (
    UNKNOWN,
    External,
    Instance,
    Item,
    Items,
    Module,
    Table,
    Value,
    is_known,
    items_of,
    text_of,
)

_RTLD = {"LOCAL": 0, "LAZY": 1, "NOW": 2, "NOLOAD": 4, "DEEPBIND": 8, "GLOBAL": 0x100}
# What portable code tests for, and Linux does not have.
ABSENT = {
    *("os.add_dll_directory", "ctypes.WinDLL", "ctypes.windll", "sys.getwindowsversion"),
    *("sys.frozen", "sys._MEIPASS", "winreg", "msvcrt", "_winapi", "nt", "DLFCN", "dl"),
}
# Set nearly everywhere, so that a test of one is no opt-in.
COMMON_VARIABLES = {
    *("HOME", "PATH", "USER", "LANG", "PWD", "SHELL", "TERM", "LOGNAME", "HOSTNAME", "SHLVL"),
    *("TMPDIR", "DISPLAY", "CI", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LC_CTYPE"),
}
# These only look at what they are given.
HARMLESS = {
    *("isinstance", "issubclass", "print", "repr", "id", "callable", "dir", "hash", "type"),
    *("functools.wraps", "typing.cast", "warnings.warn", "typing.Optional", "typing.Union"),
}
CONSTANTS: dict[str, Value] = {
    **{
        f"{owner}.RTLD_{name}": value
        for name, value in (_RTLD | {"NODELETE": 0x1000}).items()
        for owner in ("os", "posix", "cffi.FFI")
    },
    **{
        f"{owner}.RTLD_{name}": _RTLD[name]
        for name in ("LOCAL", "GLOBAL")
        for owner in ("ctypes", "_ctypes")
    },
    "ctypes.DEFAULT_MODE": 0,
    "os.name": "posix",
    "os.sep": "/",
    "os.path.sep": "/",
    "os.pardir": "..",
    "os.path.pardir": "..",
    "sys.platform": "linux",
    "sys.prefix": PREFIX,
    "sys.exec_prefix": PREFIX,
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
}


# By the last part of the name, since a module may be reached in ways that are not followed.
OPENERS = ("CDLL", "PyDLL", "dlopen", "_dlopen")
_LOADERS = {*OPENERS, "LoadLibrary", "setdlopenflags", "load_extension", "cdll", "pydll"}
_IMPORTERS = {"importlib.import_module", "__import__", "importlib.__import__", "exec", "eval"}


def last_part(name: str) -> str:
    return name.rpartition(".")[2]


def is_loader(value: Value) -> bool:
    return isinstance(value, External) and last_part(value.name) in _LOADERS


def may_load(name: str) -> bool:
    return last_part(name) in _LOADERS or name in _IMPORTERS


def functions(index: ModuleIndex) -> dict[str, Callable[..., Value]]:
    def folder_of(package: Value) -> PurePosixPath:
        key = package.key if isinstance(package, Module) else index.find(text_of(package))
        if key is None:
            return PurePosixPath(WILDCARD)
        return PurePosixPath(SITE, key if key in index.folders else posixpath.dirname(key))

    def resource(package: Value, name: Value) -> PurePosixPath:
        return folder_of(package) / text_of(name)

    def find_spec(name: Value) -> Value:
        key = index.find(text_of(name)) if is_known(name) else None
        if key is None:
            return UNKNOWN
        return specification(index, key) if key in index else None

    def file_of(module: Value) -> Value:
        return index.path(module.key) if isinstance(module, Module) else UNKNOWN

    def on_text(function: Callable[..., Value]) -> Callable[..., Value]:
        return lambda *arguments: function(*map(text_of, arguments))

    def each(names: str, function: Callable[..., Value]) -> dict[str, Callable[..., Value]]:
        return dict.fromkeys(names.split(), function)

    def installed(name: Value) -> Value:
        return SITE if name in ("platlib", "purelib") else UNKNOWN

    return {
        **each("os.path.abspath os.path.realpath os.path.normpath", on_text(posixpath.normpath)),
        **each("os.path.exists os.path.isfile os.path.isdir", lambda path: exists(index, path)),
        **each("pathlib.Path pathlib.PurePath pathlib.PosixPath", on_text(PurePosixPath)),
        **each("str os.fspath os.fsencode os.fsdecode os.path.expanduser", text_of),
        **each("glob.glob glob.iglob", lambda pattern: listing(index, text_of(pattern), str)),
        **each("importlib.resources.files importlib_resources.files", folder_of),
        **each("importlib.resources.path pkg_resources.resource_filename", resource),
        **each("importlib.resources.as_file importlib_resources.as_file", lambda value: value),
        **each("contextlib.nullcontext", lambda value=None: value),
        **each("list tuple set frozenset iter", _copied),
        "os.path.join": on_text(posixpath.join),
        "os.path.dirname": lambda path: posixpath.dirname(text_of(path)) or WILDCARD,
        "os.path.basename": on_text(posixpath.basename),
        "os.path.split": lambda path: items_of(posixpath.split(text_of(path))),
        "os.path.splitext": lambda path: items_of(posixpath.splitext(text_of(path))),
        "os.listdir": lambda folder: listing(index, f"{text_of(folder)}/*", posixpath.basename),
        "importlib.util.find_spec": find_spec,
        "inspect.getfile": file_of,
        "platform.system": lambda: "Linux",
        "platform.python_implementation": lambda: "CPython",
        "site.getsitepackages": lambda: items_of([SITE]),
        "sysconfig.get_path": installed,
        "int": _integer,
        "len": _length,
        "sorted": _sorted,
        "reversed": _reversed,
        "enumerate": _enumerated,
        "itertools.count": _counted,
        "range": _range,
    }


def _counted(start: Value = 0) -> Value:
    if not isinstance(start, int):
        return UNKNOWN
    return Items([Item(start + step) for step in range(limits.PYTHON_COUNTED)], is_open=True)


def _range(*bounds: Value) -> Value:
    numbers = [bound for bound in bounds if isinstance(bound, int)]
    if len(numbers) < len(bounds) or len(range(*numbers)) > limits.PYTHON_COUNTED:
        return UNKNOWN
    return items_of(range(*numbers), is_mutable=False)


def specification(index: ModuleIndex, key: str) -> Instance:
    return Instance(
        names={
            "origin": index.path(key),
            "name": index.name(key),
            "parent": index.name(index.package_of(key)),
            "submodule_search_locations": items_of([f"{SITE}/{key}"]),
        },
        is_open=True,
    )


def _integer(value: Value, base: Value = 10) -> Value:
    if isinstance(value, str) and is_known(value) and isinstance(base, int):
        return int(value, base)
    return UNKNOWN if isinstance(value, str) else value


def _length(value: Value) -> Value:
    if isinstance(value, str) and is_known(value):
        return len(value)
    items = _copied(value)
    return len(items.members) if items.is_exact else UNKNOWN


def _copied(value: Value = None) -> Items:
    if isinstance(value, Table):
        return Items([Item(key) for key in value.names], is_open=value.is_open)
    if isinstance(value, Items):
        return Items(list(value.members), is_open=value.is_open)
    return Items([], is_open=value is not None)


def _sorted(value: Value) -> Items:
    items = _copied(value)
    if all(isinstance(value, str | PurePosixPath) for value in items.values):
        items.members.sort(key=lambda member: text_of(member.value))
    return items


def _reversed(value: Value) -> Items:
    items = _copied(value)
    items.members.reverse()
    return items


def _enumerated(value: Value) -> Items:
    items = _copied(value)
    pairs = [
        Item(items_of([number if items.is_exact else UNKNOWN, member.value]), member.uncertainty)
        for number, member in enumerate(items.members)
    ]
    return Items(pairs, is_open=items.is_open)
