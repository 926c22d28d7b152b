"""Record the imports, and the calls that reach the dynamic loader."""

import re
import sys
from collections.abc import Iterator

from packaging_tool.inputs.model import LIBRARY_NAME, SITE, location_of
from packaging_tool.model.python.events import (
    REFUSED_IMPORT,
    Conditions,
    Flags,
    ImportModule,
    ImportOutside,
    ImportUnknown,
    OpenLibrary,
    OpenUnknown,
    Reason,
    SaveFlags,
    SetFlags,
    Uncertainty,
    outside_key,
)
from packaging_tool.model.python.source.modules import (
    WILDCARD,
    child_of,
    is_private_outsider,
    parent_of,
    top_of,
)

from .frame import Frame
from .stdlib import ABSENT
from .values import (
    UNKNOWN,
    Either,
    External,
    Instance,
    Module,
    Value,
    flag_choice,
    is_known,
    text_of,
    usual_options,
)

_QUOTED_NAME = re.compile(r"""[/"']([\w.+-]+)["']""")


def resolve(frame: Frame, name: str, level: int = 0, package: str | None = None) -> str | None:
    """The key that an import names, or None for a module outside the inputs."""
    index, importer = frame.program.index, frame.scope.key
    if not level:
        return index.find(name, importer)
    if package is None:
        package = index.package_of(importer)
    for _ in range(level - 1):
        package = parent_of(package)
    return child_of(package, name.replace(".", "/")) if name else package


def import_key(frame: Frame, key: str) -> Value:
    index, run = frame.program.index, frame.run
    frame.meet(part for part in index.lineage(key) if part not in index.lineage(run.key))
    known = [ancestor for ancestor in index.lineage(key) if ancestor in index]
    if known:
        is_caught = run.survives(REFUSED_IMPORT)
        run.events.append(ImportModule(known[-1], frame.site, run.conditions, is_caught))
    if key in index:
        return Module(key)
    # An extension module can create submodules, and a namespace can go on elsewhere.
    if known and known[-1] not in index.extensions:
        if any(map(index.is_package, known)):
            frame.fail("ImportError")
        frame.may_fail("ImportError")
    return UNKNOWN


def import_module(frame: Frame, name: Value, package: Value = None) -> Value:
    text = name if isinstance(name, str) else WILDCARD
    level = len(text) - len(text.lstrip("."))
    anchor = resolve(frame, package) if isinstance(package, str) else None
    key = resolve(frame, text[level:], level, anchor)
    if WILDCARD in text:
        if key or text.startswith(WILDCARD):
            import_unknown(frame, key or "")
        frame.may_fail("ImportError")
        return UNKNOWN
    if key is not None:
        return import_key(frame, key)
    top, supposed = text.partition(".")[0], frame.run.supposed
    frame.meet([top])
    if supposed and supposed.error and frame.run.handled and is_private_outsider(top):
        frame.throw("ImportError")  # a wrapper's second try, `import _foo`, is for a build folder
    if top in ABSENT:
        frame.fail("ImportError")
    elif top not in sys.stdlib_module_names:
        frame.run.events.append(ImportOutside(top, frame.site, frame.run.conditions))
        frame.may_fail("ImportError")
    return External(text)


def import_unknown(frame: Frame, key: str = "") -> None:
    """What is not known of the key stands for any module of the importer's package."""
    package = frame.program.index.root_of(frame.scope.key)
    has_a_prefix = bool(key) and is_known(top_of(key))
    pattern = key.replace(WILDCARD, "*") if has_a_prefix else f"{package}/*"
    conditions = (*frame.run.conditions, frame.uncertain(Reason.UNKNOWN_TARGET))
    frame.run.events.append(ImportUnknown(pattern, frame.site, conditions, has_a_prefix))


def import_file(frame: Frame, path: Value) -> Value:
    """Import the module at `path`."""
    key = frame.program.index.key_at(text_of(path))
    if key:
        return import_key(frame, key)
    if not is_known(path):
        import_unknown(frame)
    return UNKNOWN


def save_flags(frame: Frame) -> Flags:
    run = frame.run
    token = f"{run.key} {frame.site} {len(run.events)}"
    run.events.append(SaveFlags(token, frame.site, run.conditions))
    return Flags(token)


def set_flags(frame: Frame, flags: Value) -> None:
    frame.run.events.append(SetFlags(flag_choice(flags), frame.site, frame.run.conditions))


def open_library(frame: Frame, name: Value, mode: Value = 0) -> Value:
    usual, index = usual_options(name), frame.program.index
    # Of several paths, those that are not there cannot be the one that a working import takes.
    present = {tuple(index.natives_at(text_of(option))) for option in usual} - {()}
    with frame.run.assuming(frame.uncertain() if len(present) > 1 else None):
        results = [_open_one(frame, option, mode) for option in usual if option is not None]
    if isinstance(name, Either) and name.unusual:
        # A path that the user gives is not among the inputs, whatever it is.
        with frame.run.assuming(Uncertainty(Reason.VARIABLE, frame.site, name.variable)):
            for option in name.unusual:
                if option is not None and is_known(option):
                    _open_one(frame, option, mode)
    if results and not any(results):
        is_absent = all(text_of(value).startswith(SITE) and is_known(value) for value in usual)
        if is_absent and len(usual) == 1 and not frame.run.subject:
            run, location = frame.run, location_of(text_of(usual[0]))
            is_caught = run.survives("OSError")
            run.events.append(
                OpenLibrary(location, False, flag_choice(0), frame.site, run.conditions, is_caught)
            )
        if is_absent:
            frame.meet(location_of(text_of(value)) for value in usual)
        if is_absent or all(text_of(value).endswith((".dylib", ".dll")) for value in usual):
            frame.fail("OSError")
        frame.may_fail("OSError")
    return Instance(is_open=True)


def _open_one(frame: Frame, name: Value, mode: Value) -> bool:
    """Whether it is known to find a file."""
    index, run, path = frame.program.index, frame.run, text_of(name)
    flags, package = flag_choice(mode), index.root_of(run.key)
    locations = index.natives_at(path)
    is_untold = not locations and index.tells_too_little(path)
    if is_untold and not run.subject:
        locations = _spelled_out(frame)
    if len(locations) > 1:  # the nearest to the calling code is meant
        locations = [at for at in locations if at.startswith(f"{package}/")] or locations
    files = {index.environment.files[at]: at for at in locations}
    conditions, is_caught = run.conditions, run.survives("OSError")
    if len(files) > 1:
        conditions += (frame.uncertain(Reason.UNKNOWN_TARGET),)
    elif list(files) == index.unneeded_libraries(package) and not run.subject:
        conditions = _without_the_helpers_own(frame, conditions)
    frame.meet(files.values())
    for location in files.values():
        run.events.append(OpenLibrary(location, False, flags, frame.site, conditions, is_caught))
    if is_untold:
        conditions = (*run.conditions, frame.uncertain(Reason.UNKNOWN_TARGET))
        run.events.append(OpenUnknown(package, flags, frame.site, conditions))
    elif not locations and "/" not in path and is_known(path):
        frame.meet([outside_key(path)])
        run.events.append(OpenLibrary(path, True, flags, frame.site, conditions, is_caught))
    return bool(locations)


def _without_the_helpers_own(frame: Frame, conditions: Conditions) -> Conditions:
    """A package's only library is shipped to be loaded, whatever its loader module asks first."""
    if frame.scope.key == frame.run.key:
        return conditions
    helper = f"{frame.program.index.sources[frame.scope.key]}:"
    return tuple(
        condition
        for condition in conditions
        if condition.reason is not Reason.CONDITION or not condition.site.startswith(helper)
    )


def _spelled_out(frame: Frame) -> list[str]:
    """For a path past following: the libraries whose names stand nearest to the call."""
    index = frame.program.index
    for text in _texts_around(frame):
        names = set(_QUOTED_NAME.findall(text.decode(errors="replace")))
        libraries = sorted(filter(LIBRARY_NAME.search, names))
        if found := [at for name in libraries for at in index.by_file_name.get(name, ())]:
            return found
    return []


def _texts_around(frame: Frame) -> Iterator[bytes]:
    """The calling line, its module, the one being imported, and then what those import."""
    index, callers = frame.program.index, (frame.scope.key, frame.run.key)
    yield b"".join(index.text(frame.scope.key).splitlines()[frame.line - 1 : frame.line])
    yield from map(index.text, callers)
    mentions = [mention for key in callers for mention in frame.program.inventory.mentions.of(key)]
    keys = {mention.key for mention in mentions}
    keys.update(child_of(mention.key, name) for mention in mentions for name in mention.names)
    own = (key for key in keys if key in index.sources and top_of(key) == top_of(callers[0]))
    yield b"\n".join(map(index.text, sorted(own)))
