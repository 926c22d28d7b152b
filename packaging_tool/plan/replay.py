"""Replay modules' events to learn what one import loads, given what came before it."""

import copy
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from .events import (
    OPAQUE,
    Certainty,
    Event,
    FlagChoice,
    ImportModule,
    OpenLibrary,
    SaveFlags,
    SetFlags,
)
from .modules import ModuleIndex
from .steering import find_steering, parse
from .steps import Mode

if TYPE_CHECKING:  # most wheels never need it
    from .interpreter import Interpreter

_MODE_BITS = Mode.GLOBAL | Mode.DEEPBIND | Mode.NOLOAD


class Setting(NamedTuple):
    """A mode, and why it is in force."""

    mode: Mode = Mode.LOCAL
    site: str = ""
    doubt: str = ""  # set when the mode is assumed
    unknown: bool = False


class PlannedLoad(NamedTuple):
    target: str
    by_name: bool
    setting: Setting
    site: str


@dataclass
class PythonState:
    setting: Setting = field(default_factory=Setting)
    imported: set[str] = field(default_factory=set)
    saved: dict[object, Setting] = field(default_factory=dict)
    # Follow every uncertain branch, and take an unknown mode for RTLD_GLOBAL.
    assumes_worst: bool = False

    def copy(self) -> "PythonState":
        return replace(self, imported=set(self.imported), saved=dict(self.saved))


class Plan:
    """Unless `exact`, modules that can only import in the default mode are left unparsed.

    Their extension modules are then taken to load in any order, which includes the real one.
    """

    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.exact = False
        self.has_skipped = False
        self.has_uncertainty = False
        tree = functools.lru_cache(64)(lambda key: parse(index.text(key)))
        steering = find_steering(index, tree)
        self.steering, self.active = sorted(steering.modules), sorted(steering.active)
        self._parents = {key for module in self.active for key in index.lineage(module)[:-1]}

        @functools.cache
        def interpreter(looks_elsewhere: bool) -> "Interpreter":
            from .interpreter import Interpreter

            return Interpreter(index, tree, steering.modules, looks_elsewhere)

        self._interpreter = interpreter

    def exactly(self) -> "Plan":
        plan = copy.copy(self)
        plan.exact, plan.has_skipped = True, False
        return plan

    def loads(self, key: str, state: PythonState) -> Iterator[PlannedLoad]:
        """What importing `key` loads. Updates `state`."""
        stack: list[tuple[Iterator[Event], str]] = [(self._lineage(key, ""), "")]
        while stack:
            events, doubt = stack[-1]
            event = next(events, None)
            if event is None:
                stack.pop()
            elif isinstance(event, SaveFlags):
                state.saved[event] = state.setting
            elif isinstance(event, SetFlags):
                self._set_flags(event, state, doubt)
            elif event.certainty is Certainty.SURE or state.assumes_worst:
                doubt = doubt or _condition(event)
                if isinstance(event, OpenLibrary):
                    setting = self._setting(event.flags, event.site, state, doubt)
                    yield PlannedLoad(event.target, event.by_name, setting, event.site)
                elif event.key in state.imported:
                    continue
                elif not state.imported.issuperset(self.index.lineage(event.key)[:-1]):
                    stack.append((self._lineage(event.key, event.site), doubt))
                elif location := self.index.extensions.get(event.key):
                    state.imported.add(event.key)
                    yield PlannedLoad(location, False, state.setting, event.site)
                else:
                    state.imported.add(event.key)
                    stack.append((iter(self._events(event.key, state)), doubt))
            elif isinstance(event, OpenLibrary) or state.setting.mode or self.active:
                self.has_uncertainty = True

    def _lineage(self, key: str, site: str) -> Iterator[Event]:
        return (ImportModule(one, site, Certainty.SURE) for one in self.index.lineage(key))

    def _events(self, key: str, state: PythonState) -> list[Event]:
        if key not in self.index.sources:
            return []
        if self.exact or key in self.active or state.setting.mode or state.setting.unknown:
            return self._interpreter(True).events(key)
        self.has_skipped = True
        return self._interpreter(False).events(key) if key in self._parents else []

    def _set_flags(self, event: SetFlags, state: PythonState, doubt: str) -> None:
        setting = self._setting(event.flags, event.site, state, doubt or _condition(event))
        if event.certainty is Certainty.SURE or state.assumes_worst:
            state.setting = setting
            return
        self.has_uncertainty = True
        if event.certainty is Certainty.MAYBE:  # only what holds either way is sure
            state.setting = state.setting._replace(mode=state.setting.mode & setting.mode)

    def _setting(self, choice: FlagChoice, site: str, state: PythonState, doubt: str) -> Setting:
        options = []
        for flags in choice.options:
            base = Setting() if flags.base is None else state.saved.get(flags.base, Setting())
            if flags.base is OPAQUE:
                base = Setting(Mode.GLOBAL if state.assumes_worst else Mode.LOCAL, unknown=True)
            mode = Mode((int(base.mode) & flags.keep | flags.add) & _MODE_BITS)
            if flags.add & Mode.GLOBAL or not flags.keep & Mode.GLOBAL:
                base = Setting()
            options.append(Setting(mode, base.site or site, base.doubt or doubt, base.unknown))
        unknown = any(option.unknown for option in options)
        if unknown or len({option.mode for option in options}) > 1:
            self.has_uncertainty = True
            doubt = f"the mode at {site} cannot be worked out, and may be RTLD_GLOBAL"
        else:
            return options[0]
        if state.assumes_worst:
            mode = max(option.mode & ~Mode.DEEPBIND for option in options)
            return Setting(mode, site, doubt, unknown)
        if choice.settled:
            return options[0]._replace(unknown=unknown)
        return Setting(min(option.mode for option in options), site, "", unknown)


def _condition(event: SetFlags | ImportModule | OpenLibrary) -> str:
    if event.certainty is Certainty.SURE:
        return ""
    return f"{event.site} runs only under a condition that the inputs do not decide"
