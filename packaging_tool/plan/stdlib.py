"""The standard library's constants and side-effect-free functions, as they are on Linux."""

import posixpath
from collections.abc import Callable
from pathlib import PurePosixPath

from ..inputs.model import SITE
from .modules import WILDCARD, ModuleIndex
from .operators import exists
from .values import UNKNOWN, Instance, Module, Value, either, is_plain, text_of

_RTLD = {"LOCAL": 0, "LAZY": 1, "NOW": 2, "NOLOAD": 4, "DEEPBIND": 8, "GLOBAL": 0x100}
_PREFIX = SITE.rsplit("/", 3)[0]
# What portable code tests for, and Linux does not have.
ABSENT = {
    *("os.add_dll_directory", "ctypes.WinDLL", "ctypes.windll", "sys.getwindowsversion"),
    *("sys.frozen", "sys._MEIPASS", "winreg", "msvcrt", "_winapi", "nt", "DLFCN", "dl"),
}


def constants(python: tuple[int, int]) -> dict[str, Value]:
    return {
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
        "sys.prefix": _PREFIX,
        "sys.exec_prefix": _PREFIX,
        "sys.version_info": (*python, 0),
        "sys.version_info.major": python[0],
        "sys.version_info.minor": python[1],
        "typing.TYPE_CHECKING": False,
        "typing_extensions.TYPE_CHECKING": False,
    }


def functions(index: ModuleIndex) -> dict[str, Callable[..., Value]]:
    def folder_of(package: Value) -> PurePosixPath:
        key = package.key if isinstance(package, Module) else index.find(text_of(package))
        if key is None:
            return PurePosixPath(WILDCARD)
        return PurePosixPath(SITE, key if key in index.folders else posixpath.dirname(key))

    def resource(package: Value, name: Value) -> PurePosixPath:
        return folder_of(package) / text_of(name)

    def list_folder(folder: Value) -> Value:
        if WILDCARD in text_of(folder):
            return UNKNOWN
        return [posixpath.basename(path) for path in index.glob(f"{folder}/*")]

    def find_spec(name: str) -> Value:
        key = index.find(name)
        if key is None or key not in index:
            return UNKNOWN if key is None else None
        origin = index.sources.get(key) or index.extensions.get(key)
        folders = [f"{SITE}/{key}"]
        return Instance(None, {"origin": f"{SITE}/{origin}", "submodule_search_locations": folders})

    def on_text(function: Callable[..., Value]) -> Callable[..., Value]:
        return lambda *args: function(*map(text_of, args))

    def each(names: str, function: Callable[..., Value]) -> dict[str, Callable[..., Value]]:
        return dict.fromkeys(names.split(), function)

    return {
        **each("os.path.abspath os.path.realpath os.path.normpath", on_text(posixpath.normpath)),
        **each("os.path.exists os.path.isfile os.path.isdir", lambda path: exists(index, path)),
        **each("pathlib.Path pathlib.PurePath pathlib.PosixPath", on_text(PurePosixPath)),
        **each("str os.fspath os.fsencode os.fsdecode os.path.expanduser", text_of),
        **each("os.getenv os.environ.get", _environment_variable),
        **each("glob.glob glob.iglob", lambda pattern: list(index.glob(text_of(pattern)))),
        **each("importlib.resources.files importlib_resources.files", folder_of),
        **each("importlib.resources.path pkg_resources.resource_filename", resource),
        **each("importlib.resources.as_file contextlib.nullcontext iter", lambda value: value),
        **each("list tuple", _sequence),
        "os.path.join": on_text(posixpath.join),
        "os.path.dirname": lambda path: posixpath.dirname(text_of(path)) or WILDCARD,
        "os.path.basename": on_text(posixpath.basename),
        "os.path.split": on_text(posixpath.split),
        "os.path.splitext": on_text(posixpath.splitext),
        "os.listdir": list_folder,
        "importlib.util.find_spec": find_spec,
        "platform.system": lambda: "Linux",
        "platform.python_implementation": lambda: "CPython",
        "site.getsitepackages": lambda: [SITE],
        "sysconfig.get_path": lambda name: {"platlib": SITE, "purelib": SITE}[name],
        "ctypes.util.find_library": lambda name: either([None, f"lib{text_of(name)}.so"]),
        "int": lambda value, *base: int(value, *base) if is_plain(value) else value,
        "len": lambda items: len(items if is_plain(items) else _sequence(items)),
        "next": lambda items, *default: [*_sequence(items), *default][0],
        "sorted": lambda items: sorted(items) if is_plain(items) else items,
        "reversed": lambda items: _sequence(items)[::-1],
    }


def _environment_variable(_name: Value, default: Value = None) -> Value:
    return either([default, UNKNOWN], settled=True)


def _sequence(items: Value) -> list[Value]:
    if type(items) not in (list, tuple, dict):
        raise TypeError
    return list(items)
