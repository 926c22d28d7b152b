"""The names that a file's start-up code puts into a registry."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging_tool.base import limits
from packaging_tool.base.steps import Mode
from packaging_tool.base.tracing import span
from packaging_tool.elf.code.calls import Callee, CallGraph
from packaging_tool.elf.code.instructions import CALL, CALL_SLOT, JUMP, JUMP_SLOT
from packaging_tool.elf.code.mentions import may_mention
from packaging_tool.elf.code.tracer import Call, Tracer, is_on_the_stack
from packaging_tool.elf.image import release_mappings
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Registry, matches, matching, registry_exports

from .descriptors import defined_names

_PLAIN_NAME = re.compile(r"[\w./+:=-]+")
_CONSTRUCTOR = re.compile(r"C[12][EI]")
_FACTORY_DEPTH = 3
_HEAD = 256  # bytes of a function
_WORTH_SCREENING = 64 << 10  # bytes of code


class Registration(NamedTuple):
    """One name that a file adds to a registry."""

    name: str
    # It happens here only if these symbols, which the code calls on the way, bind to this file.
    through: tuple[str, ...] = ()
    object_symbol: str = ""  # the exported object that is registered, which may be shared
    identity: str = ""  # two registrations with one identity do not collide
    part_of: str = ""  # the registered name that it comes with, as a message does with its file
    program: Binary | None = None  # whose own calls make it, if no initialiser does
    is_certain: bool = True


class StartupCode:
    """What runs when a file is loaded: its initialisers, then its module entry point or `main`."""

    def __init__(self, file: Binary, roots: list[int] | None = None) -> None:
        """With `roots`, it is those functions that are taken to run."""
        release_mappings()  # their pages count as our memory
        self.file, self._given_roots = file, roots
        self._graph = CallGraph(file.elf)
        self._pointers = self._graph.pointers
        self._tracer, self._helper = Tracer(self._graph), Tracer(self._graph)
        self._users_of_text = functools.cache(self._find_users_of_text)
        self._functions = functools.cache(self._find_functions)
        self.registrations = functools.cache(self._registrations)
        self.registered_among = functools.cache(self._registered_among)
        self.reads = functools.cache(self._reads)
        self.unnamed: set[Registry] = set()  # those given a name that could not be read

    @functools.cached_property
    def _roots(self) -> list[int]:
        if self._given_roots is not None:
            return self._given_roots
        symbols = self.file.symbols
        roots = [symbols.definition(name).address for name in self.file.entry_points]

        def note_main(call: Call) -> bool:
            if call.symbol == "__libc_start_main" and call.arguments[0]:
                main = call.arguments[0]
                roots.append(main if main > 0 else self._pointers.at(-main).address)
            return False

        if self.file.elf.is_program:
            self._helper.run(self._pointers.image.header.entry, note_main)
        return [*self._graph.initialisers, *roots]

    @functools.cached_property
    def _callers(self) -> dict[Callee, list[int]]:
        with span("call-graph", file=self.file.name):
            return self._graph.callers_below(self._roots)

    def _find_functions(self, pattern: str, registry: Registry) -> dict[Callee, str]:
        if not pattern:
            return {}
        symbols = self.file.symbols
        if registry.is_borrowed(symbols.imports):
            return {name: name for name in matching(pattern, symbols.imports)}
        names = registry_exports(symbols, pattern)
        return {symbols.definition(name).address: name for name in names}

    def _leading_to(self, goals: Iterable[Callee]) -> dict[Callee, int]:
        """Each with the fewest calls that it takes to reach a goal."""
        found = {goal: 0 for goal in goals if goal in self._callers}
        pending = list(found)
        for callee in pending:
            for caller in self._callers[callee]:
                if caller not in found:
                    found[caller] = found[callee] + 1
                    pending.append(caller)
        return found

    def triggers(self, registry: Registry) -> set[str]:
        """The functions that it calls which create the registry's built-in names."""
        functions = self._functions(registry.lazy_triggers, registry)
        return {name for callee, name in functions.items() if callee in self._callers}

    def _naming_calls(self, registry: Registry) -> dict[Callee, str]:
        found = self._functions(registry.entry, registry)
        return found or dict.fromkeys(self._users_of_text(registry.writer_text), "")

    def _find_users_of_text(self, text: str) -> set[int]:
        contents = self.file.elf.contents
        address = contents.find(text.encode()) if contents and text else None
        return set() if address is None else self._graph.users(address)

    def _registrations(self, registry: Registry) -> list[Registration] | None:
        """None if the registering function cannot be found, or the calls of it."""
        return self._trace(registry, self._roots) if self._can_trace(registry) else None

    def _can_trace(self, registry: Registry) -> bool:
        is_found = self._naming_calls(registry) or self._functions(registry.values_call, registry)
        return bool(is_found) and not self.has_opaque_calls

    @functools.cached_property
    def has_opaque_calls(self) -> bool:
        """Such a way of compiling shows at the start of a function, or in its thunks."""
        graph = self._graph
        heads = {function: graph.code(function)[:_HEAD] for function in self._roots}
        thunks = {at for f, code in heads.items() for at in graph.machine.branch_targets(code, f)}
        codes = [*heads.values(), *(self._pointers.image.peek(at, 16) for at in thunks)]
        return any(map(graph.machine.hides_its_calls, codes))

    @property
    def is_cut_short(self) -> bool:
        return bool(self._callers) and (self._graph.is_cut_short or self._tracer.is_cut_short)

    @functools.cached_property
    def opens_globally(self) -> bool:
        """Whether it reaches `dlopen` with a constant RTLD_GLOBAL."""
        level, leading = set[Callee](["dlopen"]), set[Callee]()
        modes: list[int | None] = []

        def on_call(call: Call) -> bool:
            if call.callee == "dlopen" and call.arguments[0] != 0:  # NULL is the program itself
                modes.append(call.arguments[1])
            return call.callee in leading

        while level:
            leading.update(level)
            callers = {
                address for callee in level for address in self._callers.get(callee, ())
            } - leading
            level = set()
            for function in sorted(callers):
                modes.clear()
                self._helper.run(function, on_call)
                if any(mode and 0 < mode < 1 << 16 and mode & Mode.GLOBAL for mode in modes):
                    return True
                if None in modes:  # it is given the mode
                    level.add(function)
        return False

    def _registered_among(
        self, registry: Registry, names: frozenset[str]
    ) -> list[Registration] | None:
        """Quicker than `registrations` on much code: what uses none of `names` is not traced."""
        if not self._can_trace(registry):
            return None
        if not names:
            return []
        valuing = self._functions(registry.values_call, registry)
        leading = self._leading_to([*self._naming_calls(registry), *valuing])
        functions = suspects = [callee for callee in leading if isinstance(callee, int)]
        is_in_code = "argument" in registry.name and "field" not in registry.name
        if (
            is_in_code
            and sum(len(self._graph.code(address)) for address in functions) > _WORTH_SCREENING
        ):
            suspects = may_mention(self._graph, functions, names)
        if len(suspects) < len(functions):
            roots = filter(self._leading_to(suspects).__contains__, self._roots)
            found = self._trace(registry, roots)
        else:  # nothing is ruled out, and the whole trace is kept for whoever asks next
            found = self.registrations(registry) or []
        return [registration for registration in found if registration.name in names]

    def _trace(self, registry: Registry, roots: Iterable[int]) -> list[Registration]:
        naming = self._naming_calls(registry)
        valuing = self._functions(registry.values_call, registry)
        has_values = not self._callers.keys().isdisjoint(valuing)
        # The calls that finish the entry that a value belongs to.
        finishing = self._functions("|".join(registry.steps[:2]), registry) if has_values else {}
        leading = self._leading_to([*naming, *valuing, *finishing])
        found: list[Registration] = []
        is_named = False
        taken: set[int] = set()

        def on_call(call: Call) -> bool:
            nonlocal is_named
            if call.callee in naming:
                registrations = self._read_name(registry, call)
                if not registrations:
                    self.unnamed.add(registry)
                found.extend(registrations)
                is_named = True
            elif call.callee in valuing:
                # All values are laid out before the first is added, by a loop that is not followed.
                values = dict(self._values(registry, call))
                through = tuple(frame.symbol for frame in call.frames[:1] if frame.symbol)
                names = [] if is_named else [values[at] for at in values if at not in taken]
                found.extend(Registration(name, through) for name in names)
                taken.update(values)
            elif call.callee in finishing:
                is_named = False
            elif call.callee in leading:
                if len(call.frames) + leading[call.callee] <= limits.CODE_DEPTH + 1:
                    return True
                self._tracer.is_cut_short = True
            return False

        with span("disassemble", file=self.file.name):
            for root in roots:
                if root in leading:
                    is_named = False
                    taken.clear()
                    self._tracer.run(root, on_call)
        return found

    def _values(self, registry: Registry, call: Call) -> Iterator[tuple[int, str]]:
        """The names of the value records on the stack, or in the constants that it copies from."""
        memory, pointers = self._tracer.memory, self._pointers
        name_at, description_at = registry.value_layout
        stride = description_at + 16

        def word(address: int) -> int:
            if is_on_the_stack(address):
                return memory.get(address) or 0
            return pointers.at(address).address if pointers.image.offset(address) else 0

        def text(address: int) -> str | None:
            return pointers.string(word(address), word(address + 8)) if word(address + 8) else None

        tables = [
            at for frame in call.frames for at in frame.seen[-64:] if not pointers.image.is_code(at)
        ]
        for start in (*filter(is_on_the_stack, memory), *tables):
            while (name := text(start + name_at)) and _PLAIN_NAME.fullmatch(name):
                if not text(start + description_at) and word(start + description_at + 8):
                    break
                if not word(start + description_at) or pointers.string(word(start + 16)):
                    break
                yield word(start + name_at), name
                start += stride

    def _read_name(self, registry: Registry, call: Call) -> list[Registration]:
        where = registry.name
        if "virtual_slot" in where:
            return self._from_factory(registry, call)
        is_constructor = _CONSTRUCTOR.search(self._naming_calls(registry)[call.callee])
        position = where.get("constructor_argument") if is_constructor else None
        address = carrier = call.arguments[position or where["argument"]]
        if address and "field" in where:
            address = self._pointers.at(address + where["field"]).address
        length = call.arguments[where["length"]] if "length" in where else None
        name = self._pointers.string(address, length) if address else None
        if not address and "length" in where:
            # Unoptimised code passes the name through memory, but its constructor was given it.
            given = [frame.arguments[1] for frame in call.frames[1:]]
            carrier = next(
                (address for address in given if address and self._pointers.string(address)), None
            )
            name = self._pointers.string(carrier) if carrier else None
        if not name or not _PLAIN_NAME.fullmatch(name):
            return []
        inner = next((n for n, f in enumerate(call.frames) if carrier in f.arguments), None)
        through = [f.symbol for f in call.frames[:inner] if f.symbol]
        subject = self._tracer.symbol_at.get(call.arguments[position or 0] or 0, "")
        inner_names = self._descriptor(registry, carrier) if registry.descriptor and carrier else []
        parts = (Registration(part, tuple(through), subject, part_of=name) for part in inner_names)
        return [Registration(name, tuple(through), subject), *parts]

    def _descriptor(self, registry: Registry, table: int) -> list[str]:
        image, where = self._pointers.image, registry.descriptor
        size = image.word(table + where["size"]) & 0xFFFFFFFF
        return defined_names(image.peek(self._pointers.at(table + where["data"]).address, size))

    def _from_factory(self, registry: Registry, call: Call) -> list[Registration]:
        """The name of the object that the factory, whose address was just taken, would create."""
        recent = [address for frame in call.frames for address in frame.seen[-12:]]
        factories = list(dict.fromkeys(filter(self._pointers.is_function, reversed(recent))))
        for frame in call.frames:
            frame.seen.clear()
        through = tuple(frame.symbol for frame in call.frames if frame.symbol)
        for factory in factories:
            if found := self._created_by(registry, factory):
                return [found._replace(through=through + found.through)]
        return []

    def _created_by(self, registry: Registry, factory: int) -> Registration | None:
        called: list[str] = []

        def on_call(call: Call) -> bool:
            called.append(call.symbol)
            is_identity = matches(registry.identity_call, call.symbol)
            return len(call.frames) < _FACTORY_DEPTH and len(called) < 24 and not is_identity

        seen = list(dict.fromkeys(self._helper.run(factory, on_call)[0].seen))
        for table in reversed(seen):
            if name := self._returned_name(table + 8 * registry.name["virtual_slot"]):
                texts = filter(None, map(self._pointers.string, seen))
                identity = next((text for text in texts if "TypeName = " in text), "")
                identity = "" if "anonymous" in identity else identity.partition("TypeName = ")[2]
                own = [name for name in called[:1] if name in self.file.symbols.interposable]
                vtable = self._helper.symbol_at.get(table - 16, "")
                return Registration(name, tuple(own), vtable, identity.rstrip("]"))
        return None

    def _returned_name(self, slot: int) -> str | None:
        image = self._pointers.image
        if not any(segment.writable and segment.holds(slot) for segment in image.loaded):
            return None
        function = self._pointers.at(slot).address
        if not self._pointers.is_function(function) or len(self._graph.code(function)) > 160:
            return None
        address, length = self._helper.run(function, lambda call: False)[1]
        name = self._pointers.string(address, length) if address and length else None
        return name if name and _PLAIN_NAME.fullmatch(name) else None

    def is_only_looked_up(self, registry: Registry, text: int) -> bool | None:
        """Whether each user of a string passes it on to be looked up. None if unknown."""

        def calls_a_reader(function: int) -> bool:
            return any(
                matches(registry.readers, name) for name in self._graph.symbols_called(function)
            )

        users = self._graph.users(text)
        others = {function for function in users if not calls_a_reader(function)}
        readers = level = self._users_of_text(registry.reader_text)
        for _ in range(_FACTORY_DEPTH):
            if others <= readers:
                break
            if len(level) > limits.CLIMBED_FUNCTIONS:
                return None
            level = set[int]().union(*map(self._graph.users, level)) - readers
            readers = readers | level
        return bool(users) and others <= readers

    def _reads(self, registry: Registry) -> bool | None:
        """Whether code that can run looks a name up in the file's own registry. None if unknown."""
        symbols = self.file.symbols
        live = {symbols.definition(name).address for name in symbols.exports} | set(self._roots)
        pending = sorted(self._users_of_text(registry.reader_text))
        seen = set(pending)
        while pending:
            function = pending.pop()
            if function in live or self._graph.is_stored(function):
                return True
            if len(seen) > limits.CLIMBED_FUNCTIONS:  # each costs a search of all the code
                return None
            fresh = self._graph.users(function) - seen
            seen |= fresh
            pending += fresh
        return False

    def may_register_indirectly(self, registry: Registry) -> bool:
        """Whether it calls through a pointer, and no direct call uses the registry it links."""
        naming = self._naming_calls(registry)
        if not naming or not self._callers.keys().isdisjoint(naming):
            return False
        decoded = (self._helper.decoded(function)[1] for function in self._graph.initialisers)
        return any(
            step.kind in (CALL, CALL_SLOT, JUMP, JUMP_SLOT) and step.base
            for steps in decoded
            for step in steps
        ) or any(map(self._graph.calls_through_a_variable, self._graph.initialisers))
