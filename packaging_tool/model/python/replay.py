"""Replay modules' events to learn what one import loads, given what came before it."""

import fnmatch
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging_tool.base import limits
from packaging_tool.base.steps import Mode
from packaging_tool.known.system import LEND_NO_LIBRARIES

from .events import (
    OPAQUE,
    Certainty,
    Conditions,
    Event,
    FlagChoice,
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
    certainty_of,
    chooses_a_mode,
    least_likely,
)
from .plan import Plan
from .source.modules import top_of

_BINDING = 0x3  # RTLD_LAZY or RTLD_NOW
_MODE_BITS = Mode.GLOBAL | Mode.DEEPBIND | Mode.NOLOAD


class Setting(NamedTuple):
    """A mode, and why it is in force."""

    mode: Mode = Mode.LOCAL
    site: str = ""
    conditions: Conditions = ()  # under which it was set
    is_unknown: bool = False  # the mode is assumed
    is_lazy: bool = False  # functions are bound when they are first called


class PlannedLoad(NamedTuple):
    """One `dlopen`."""

    target: str
    by_name: bool
    setting: Setting
    site: str
    is_import: bool = False
    is_caught: bool = False  # a handler around it does not raise at once
    is_a_guess: bool = False  # the target is only one of those that an unknown name may be


class _Running(NamedTuple):
    """A module whose import has begun."""

    events: Iterator[Event]
    conditions: Conditions = ()
    resumed_with: Setting | None = None  # the importer's flags, if it catches a failure
    key: str = ""  # empty for a list of imports


@dataclass
class PythonState:
    """What earlier imports have left in the interpreter."""

    # What is at least this sure is taken to happen, wherever that makes things worse.
    assumes: Certainty = Certainty.SURE
    setting: Setting = field(default_factory=Setting)
    imported: set[str] = field(default_factory=set)
    saved: dict[str, Setting] = field(default_factory=dict)
    # The packages and libraries, not among the inputs, that may have been loaded.
    outsiders: dict[str, None] = field(default_factory=dict)
    unsure_load: str = ""  # a line that may have loaded one of the inputs' libraries

    def copy(self) -> "PythonState":
        imported, saved, outsiders = set(self.imported), dict(self.saved), dict(self.outsiders)
        return replace(self, imported=imported, saved=saved, outsiders=outsiders)

    @property
    def lenders(self) -> list[str]:
        """The outsiders that may have loaded a library for others."""
        return [name for name in self.outsiders if name.replace("_", "-") not in LEND_NO_LIBRARIES]


class Replay:
    """One import. Modules that cannot change a mode are left unparsed, unless it `follows` them.

    Their extension modules are then taken to load in any order, which includes the real one.
    """

    def __init__(
        self, plan: Plan, state: PythonState, follows: Callable[[str], bool], is_stated: bool
    ) -> None:
        self._plan, self._index, self._state = plan, plan.index, state
        self._follows, self._is_stated = follows, is_stated
        self._inherited = state.setting
        self._stack: list[_Running] = []
        self._postponed: list[PlannedLoad] = []
        self._failed: set[str] = set()
        self._parsed_on_a_doubt = 0
        self.passed_over: set[Certainty] = set()  # worlds in which the import would do more

    def loads(self, key: str, with_parents: bool = True) -> Iterator[PlannedLoad]:
        """What importing `key` loads. Updates the state."""
        keys = self._index.lineage(key) if with_parents else [key]
        stack = self._stack = [_Running(self._imports(keys, ""))]
        while stack:
            events, outer = stack[-1].events, stack[-1].conditions
            event = next(events, None)
            if event is None:
                stack.pop()
                continue
            conditions = tuple(dict.fromkeys(outer + event.conditions))
            if isinstance(event, SaveFlags):
                self._state.saved[event.token] = self._state.setting
            elif isinstance(event, SetFlags):
                self._set_flags(event, conditions)
            elif isinstance(event, OpenLibrary | OpenUnknown):
                yield from self._open(event, conditions)
            elif isinstance(event, ImportOutside):
                self._state.outsiders.setdefault(event.name)
            elif not self._happens(conditions):
                continue
            elif isinstance(event, ImportUnknown):
                stack.append(
                    _Running(self._imports(self._candidates(event), event.site), conditions)
                )
            elif event.key not in self._state.imported:
                yield from self._import(event, conditions)
        yield from self._postponed
        # Once a package has caught the failure of a module, only a stated import asks for that.
        if not self._is_stated:
            self._state.imported |= self._failed - {""}

    def fail(self, load: PlannedLoad) -> None:
        """The last load raises. That ends the imports around it, up to one that is caught."""
        if not load.is_caught:
            self._postponed.clear()
        while self._stack:
            ended = self._stack.pop()
            self._state.imported.discard(ended.key)  # so the code's next import tries it again
            self._failed.add(ended.key)
            if ended.resumed_with:
                self._state.setting = ended.resumed_with
                return

    def _import(self, event: ImportModule, conditions: Conditions) -> Iterator[PlannedLoad]:
        flags = self._state.setting if event.is_caught else None
        parents = self._index.lineage(event.key)[:-1] if event.site else []
        if not self._state.imported.issuperset(parents):
            imports = self._imports([*parents, event.key], event.site)
            self._stack.append(_Running(imports, conditions, flags))
            return
        self._state.imported.add(event.key)
        self._stack.append(_Running(*self._body(event.key, conditions), flags, event.key))
        yield from self._extension(event, conditions)

    @property
    def _is_caught(self) -> bool:
        return any(running.resumed_with for running in self._stack)

    def _imports(self, keys: Iterable[str], site: str) -> Iterator[Event]:
        return (ImportModule(key, site, ()) for key in keys)

    def _happens(self, conditions: Conditions) -> bool:
        certainty = certainty_of(least_likely(conditions))
        if certainty > self._state.assumes:
            self.passed_over.add(certainty)
        return certainty <= self._state.assumes

    @property
    def _has_set_flags(self) -> bool:
        return bool(self._state.setting.mode) and self._state.setting is not self._inherited

    def _body(self, key: str, conditions: Conditions) -> tuple[Iterator[Event], Conditions]:
        plan = self._plan
        is_followed = self._follows(key) or key in plan.active or key in self._index.startup_files
        if key not in self._index.sources or not (is_followed or self._has_set_flags):
            return iter(()), conditions
        if not is_followed and self._state.setting.conditions:
            self._parsed_on_a_doubt += 1
            if self._parsed_on_a_doubt > limits.PYTHON_DOUBTFUL_MODULES:
                modules = filter(self._index.is_extension_module, self._index.extensions)
                own = (module for module in modules if top_of(module) == top_of(key))
                return self._imports(sorted(own), self._index.sources[key]), conditions
        if key in self._index.extensions:  # compiled from this source, as a rule
            conditions += (Uncertainty(Reason.NOT_READ, self._index.extensions[key]),)
        return iter(plan.events(key)), conditions

    def _extension(self, event: ImportModule, conditions: Conditions) -> Iterator[PlannedLoad]:
        if location := self._index.extensions.get(event.key):
            setting = self._state.setting
            setting = setting._replace(conditions=setting.conditions + conditions)
            load = PlannedLoad(location, False, setting, event.site, True, self._is_caught)
            yield from self._now_or_later(load, conditions)

    def _now_or_later(self, load: PlannedLoad, conditions: Conditions) -> Iterator[PlannedLoad]:
        """A local load that may not happen must not shield its file from a later global one."""
        if conditions and not load.setting.mode:
            self._postponed.append(load)
        else:
            yield load

    def _candidates(self, event: ImportUnknown) -> list[str]:
        keys = sorted(self._plan.choosing_a_mode)
        if self._state.setting.mode:
            keys += sorted(filter(self._index.is_extension_module, self._index.extensions))
        return fnmatch.filter(keys, event.pattern.removeprefix("/"))

    def _open(
        self, event: OpenLibrary | OpenUnknown, conditions: Conditions
    ) -> Iterator[PlannedLoad]:
        is_local = not chooses_a_mode(event)
        if isinstance(event, OpenUnknown) or (conditions and not event.by_name):
            self._state.unsure_load = self._state.unsure_load or event.site
        if isinstance(event, OpenUnknown) and is_local and not self._is_stated:
            return  # each library that nothing is known to load is tried anyway
        if not self._happens(conditions):
            return
        setting = self._setting(event.flags, event.site, conditions)
        if isinstance(event, OpenLibrary):
            flags = self._state.setting if event.is_caught else None
            self._stack.append(_Running(iter(()), conditions, flags))  # for `fail` to end
            load = PlannedLoad(
                event.target, event.by_name, setting, event.site, False, self._is_caught
            )
            yield from self._now_or_later(load, conditions)
        else:
            locations = self._index.own_files(event.package)
            for location in locations:
                load = PlannedLoad(
                    location, False, setting, event.site, is_a_guess=len(locations) > 1
                )
                yield from self._now_or_later(load, conditions)

    def _set_flags(self, event: SetFlags, conditions: Conditions) -> None:
        state, old = self._state, self._state.setting
        new = self._setting(event.flags, event.site, conditions)
        if not self._happens(conditions):
            if certainty_of(least_likely(conditions)) is Certainty.MAYBE:
                state.setting = old._replace(mode=old.mode & new.mode)  # what holds either way
            return
        # Flags are lowered only by code that surely runs if the code that raised them did.
        known = {condition.identity for condition in old.conditions}
        if old.mode & ~new.mode and any(doubt.identity not in known for doubt in conditions):
            doubt = least_likely(doubt for doubt in conditions if doubt.identity not in known)
            if doubt and not doubt.variable:
                state.setting = old._replace(conditions=(*old.conditions, doubt))
            return
        is_lazy = any(flags.add & _BINDING == Mode.LAZY for flags in event.flags.usual)
        state.setting = (new if new.mode or new.is_unknown else Setting())._replace(is_lazy=is_lazy)

    def _setting(self, choice: FlagChoice, site: str, conditions: Conditions) -> Setting:
        usual = [self._evaluate(flags, site, conditions) for flags in choice.usual]
        mildest = min(usual, key=lambda option: option.mode)
        doubt = Uncertainty(Reason.UNKNOWN_MODE, site)
        if any(option.is_unknown or option.mode != mildest.mode for option in usual):
            if not self._happens((doubt,)):
                is_unknown = any(option.is_unknown for option in usual)
                mode = min(
                    option.mode & ~Mode.GLOBAL if option.is_unknown else option.mode
                    for option in usual
                )
                return Setting(mode, site, conditions, is_unknown)
            return self._worst(usual, doubt)
        unusual = [self._evaluate(flags, site, conditions) for flags in choice.unusual]
        doubt = Uncertainty(Reason.VARIABLE, site, choice.variable)
        if any(option.mode & ~mildest.mode for option in unusual) and self._happens((doubt,)):
            return self._worst(unusual, doubt)
        return mildest

    def _worst(self, options: list[Setting], doubt: Uncertainty) -> Setting:
        worst = max(options, key=lambda option: option.mode & ~Mode.DEEPBIND)
        mode = worst.mode & ~Mode.DEEPBIND
        return worst._replace(mode=mode, conditions=(*worst.conditions, doubt))

    def _evaluate(self, flags: Flags, site: str, conditions: Conditions) -> Setting:
        base = self._state.saved.get(flags.base, Setting())
        if flags.base == OPAQUE:
            base = Setting(Mode.GLOBAL, is_unknown=True)
        mode = Mode((int(base.mode) & flags.keep | flags.add) & _MODE_BITS)
        if flags.add & Mode.GLOBAL or not flags.keep & Mode.GLOBAL:
            base = Setting()
        return Setting(mode, base.site or site, base.conditions + conditions, base.is_unknown)
