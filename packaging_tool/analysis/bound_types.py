"""The C++ types that a file binds with pybind11 or nanobind, read from its stripped code."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from packaging_tool.base.tracing import span
from packaging_tool.elf.code.calls import Callee, CallGraph
from packaging_tool.elf.code.instructions import AND, LOAD, LOAD_BYTE, SET, SHIFT, Operation
from packaging_tool.elf.code.tracer import INDIRECT, Call, Tracer, is_on_the_stack, known_bits
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import TypeRegistry, matches, matching

from .type_keys import backend_of

_MANGLED_TYPE = re.compile(r"\*?(?:[NZ]|\d|St)[\w$.]+")
_LONGEST_WRAPPER = 128  # bytes of code
_FLAGS_WITHIN = range(88, 192)  # bytes into a record
_LONGEST_SETTER = 2048  # bytes of code; a function that is given a record, and may set its flags
_SETTER_DEPTH = 6
_TABLE_WORDS = 16  # of a module's definition, or of its slots


class BoundType(NamedTuple):
    """A type that a file adds to the table that all modules with its key share."""

    mangled: str
    python_name: str
    aborts: bool  # if it is there already
    function: int  # that binds it


class BoundTypes:
    """What one file does with a binding library."""

    def __init__(self, file: Binary) -> None:
        self._file, self._contents = file, file.elf.mapped
        self._graph = CallGraph(file.elf)
        self._pointers, self._tracer = (
            self._graph.pointers,
            Tracer(self._graph, tells_indirect=True),
        )
        self._uses_a_backend = functools.cache(self._has_no_own_library)
        self._registering = functools.cache(self._find_registering)
        self._callers = functools.cache(self._graph.callers)
        self.candidates = functools.cache(self._candidates)
        self.domain = functools.cache(self._domain)
        self.tag = functools.cache(self._tag)
        self._bound_in = functools.cache(self._read_records)
        self._enums = functools.cache(self._native_enums)
        self._reached_from = functools.cache(self._reach)

    def _users_of(self, text: str) -> set[int]:
        users: set[int] = set()
        if not text:
            return users
        wanted = text.encode()
        for start, chunk in self._contents.constants():
            for match in re.finditer(re.escape(wanted), chunk):
                users |= self._graph.users(start + match.start())
        return users

    def _with_wrappers(self, text: str, imported: str) -> dict[Callee, str]:
        """The functions that use a string or are imported, and those that only pass a call on."""
        names = matching(imported, self._file.symbols.imports)
        found: dict[Callee, str] = {name: name for name in names}
        if not names:
            found |= dict.fromkeys(self._hot_users_of(text), "")
            for name in matching(imported, self._file.symbols.exports):
                found[self._file.symbols.definition(name).address] = name
        for callee, name in list(found.items()):
            for caller in self._callers(callee, name):
                if len(self._graph.code(caller)) <= _LONGEST_WRAPPER and self._passes_on(
                    caller, callee
                ):
                    found.setdefault(caller, "")
        return found

    def _passes_on(self, caller: int, callee: Callee) -> bool:
        calls: list[Call] = []

        def note(call: Call) -> bool:
            calls.append(call)
            return False

        self._tracer.run(caller, note)
        return any(call.callee == callee and not any(call.arguments[:2]) for call in calls)

    def _find_registering(self, types: TypeRegistry) -> dict[Callee, str]:
        if self._uses_a_backend(types):
            return {INDIRECT: ""}
        return self._with_wrappers(types.registering, types.imported)

    def _has_no_own_library(self, types: TypeRegistry) -> bool:
        return types.hint not in self._file.symbols.imports and bool(backend_of(self._file, types))

    def _binders(self, types: TypeRegistry) -> set[int]:
        if self._uses_a_backend(types):
            reached = (self._reached_from(entry) for entry in self._file.entry_points)
            return {function for some in reached for function in some if isinstance(function, int)}
        registering = self._registering(types)
        callers = {
            address
            for callee, name in registering.items()
            for address in self._callers(callee, name)
        }
        # With a single class, link-time optimisation may have put it all into one function.
        inlined = (
            {address for address in registering if isinstance(address, int)}
            if types.has_local_types
            else set()
        )
        return (callers - registering.keys()) | inlined

    def _type_at(self, value: int | None) -> str | None:
        """The mangled name of the `std::type_info` that a value points to."""
        if not value or not self._pointers.image.offset(abs(value)):
            return None
        if value < 0:
            symbol = self._pointers.at(-value).symbol
            return symbol.name[4:] if symbol and symbol.name.startswith("_ZTI") else None
        if not any(
            segment.writable and segment.holds(value) for segment in self._pointers.image.loaded
        ):
            return None
        # Clang for AArch64 may flag the name's address in its highest bit.
        name = self._pointers.string(self._pointers.at(value + 8).address & ~(1 << 63))
        return name if name and _MANGLED_TYPE.fullmatch(name) else None

    def _candidates(self, types: TypeRegistry) -> dict[str, set[int]]:
        """The types that the binding functions mention, which takes no disassembly on x86-64."""
        found: dict[str, set[int]] = {}
        with span("find-types", file=self._file.name):
            for function in self._binders(types):
                addresses = self._graph.machine.data_addresses(self._graph.code(function), function)
                if addresses is None:
                    names = {
                        bound.mangled for bound in self._bound_in(types, function, frozenset())
                    }
                else:
                    names = set(self._types_mentioned(addresses))
                for name in names:
                    if not matches(types.exempt, name):
                        found.setdefault(name.lstrip("*"), set()).add(function)
        for enum in self._enums(types):
            found.setdefault(enum.mangled, set())
        return found

    def _native_enums(self, types: TypeRegistry) -> list[BoundType]:
        """Enums that are bound by inline code, which looks each up under its `std::type_info`."""
        found: list[BoundType] = []
        for function in self._hot_users_of(types.registering_enum):
            seen = set(self._tracer.run(function, lambda call: False)[0].seen)
            names = {self._type_at(address) for address in seen if self._is_an_enum(address)}
            names -= {bound.mangled for bound in self._bound_in(types, function, frozenset())}
            enums = sorted(name for name in names if name and not matches(types.exempt, name))
            found += (BoundType(name, "", False, function) for name in enums)
        return found

    def _is_an_enum(self, address: int) -> bool:
        kind = self._pointers.at(address).symbol if self._pointers.image.offset(address) else None
        return bool(kind and kind.name.endswith("__enum_type_infoE"))

    def _hot_users_of(self, text: str) -> set[int]:
        """The functions that use a string, or whose `.cold` part does."""
        found: set[int] = set()
        for user in self._users_of(text):
            is_called = self._graph.is_called(user, self._callers(user, ""))
            found |= {user} if is_called else self._graph.hot_parts(user) or {user}
        return found

    def _types_mentioned(self, addresses: Iterable[int]) -> Iterator[str]:
        image = self._pointers.image
        data = [segment for segment in image.loaded if segment.writable]
        for address in addresses:
            if (
                address % 8
                or not any(segment.holds(address) for segment in data)
                or not image.offset(address)
            ):
                continue
            # Itself, a GOT slot, or a pair of constants that a vector move copies.
            pointed = (self._pointers.at(address + offset).address for offset in (0, 8))
            yield from filter(None, map(self._type_at, (address, -address, *pointed)))

    def among(self, types: TypeRegistry, wanted: Collection[str]) -> dict[str, BoundType]:
        """Those of the `wanted` types that it surely binds for all modules."""
        candidates = self.candidates(types)
        found = {enum.mangled: enum for enum in self._enums(types) if enum.mangled in wanted}
        functions = {function for name in wanted for function in candidates.get(name, ())}
        with span("read-types", file=self._file.name):
            for function in sorted(functions):
                for bound in self._bound_in(types, function, frozenset(wanted)):
                    name = bound.mangled.lstrip("*")
                    if name in wanted and not matches(types.exempt, bound.mangled):
                        found[name] = bound
        return found

    def _read_records(
        self, types: TypeRegistry, function: int, wanted: frozenset[str]
    ) -> list[BoundType]:
        """Unless they are `wanted`, types are listed whether they are local or not."""
        registering, found = self._registering(types), list[tuple[BoundType, int, bool]]()
        records: set[int] = set()

        def read(address: int | None, layout: dict[str, int]) -> bool:
            memory = self._tracer.memory
            mangled = self._type_at(memory.get(address + layout["type"])) if address else None
            if not address or not mangled:
                return False
            name = self._pointers.string(memory.get(address + layout["name"]) or 0) or ""
            bound = BoundType(mangled, name, bool(layout["aborts"]), function)
            found.append((bound, address, bool(wanted) and self._is_global(types, address)))
            return True

        def on_call(call: Call) -> bool:
            if call.callee in registering:
                any(read(call.arguments[layout["argument"]], layout) for layout in types.records)
                return False
            is_setter = isinstance(call.callee, int) and len(call.frames) < _SETTER_DEPTH
            is_setter = is_setter and not records.isdisjoint(call.arguments[:6])
            return is_setter and len(self._graph.code(int(call.callee))) < _LONGEST_SETTER

        def trace() -> None:
            found.clear()
            self._tracer.run(function, on_call)
            if function in registering:
                layout, memory = types.records[0], self._tracer.memory
                for address in [
                    at for at, value in memory.items() if is_on_the_stack(at) and value
                ]:
                    if self._pointers.string(
                        memory.get(address - layout["type"] + layout["name"]) or 0
                    ):
                        read(address - layout["type"], layout)

        trace()
        if types.has_local_types and wanted:
            # Now that the records' places are known, follow the calls that set their flags.
            records.update(at for bound, at, _ in found if bound.mangled in wanted)
            if records:
                trace()
        return [bound for bound, _, is_global in found if is_global or not wanted]

    def _is_global(self, types: TypeRegistry, record: int) -> bool:
        if not types.has_local_types:
            return True
        for function in self._registering(types):
            if isinstance(function, int) and (flag := self._first_flag_tested(function)):
                mask, bits = known_bits(self._tracer.memory.get(record + flag[0]))
                return bool(mask & flag[1]) and not bits & flag[1]
        return False

    def _first_flag_tested(self, function: int) -> tuple[int, int] | None:
        """Where `module_local` is: the first flag of a record that the function tests."""
        operations = self._tracer.decoded(function)[1]
        for position, (kind, register, _, number) in enumerate(operations):
            offset, shift = number or operations[position - 1].number, 0
            if kind not in (LOAD, LOAD_BYTE) or offset not in _FLAGS_WITHIN:
                continue
            following = operations[position + 1 : position + 8]
            # GCC for AArch64 loads the whole word that holds the flags, and then tests that.
            tests_it = Operation(SET, "value", register)
            if kind == LOAD and tests_it not in following:
                continue
            for later in following:
                if later.kind == SHIFT:
                    shift = -later.number
                elif later.kind == AND and later.number.bit_count() == 1 and shift >= 0:
                    return offset, later.number << shift
        return None

    def _key_calls(self, types: TypeRegistry) -> Iterator[tuple[int | None, Call | None]]:
        """For each start of a module: the domain it passes, and the call that makes the key."""
        starting = self._with_wrappers(types.key_format, types.imported_init)
        callers = {
            address for callee, name in starting.items() for address in self._callers(callee, name)
        }
        own = {address for address in starting if isinstance(address, int)}
        for function in sorted(callers - own) or sorted(own):
            yield self._trace_start(types, function, starting)

    def _trace_start(
        self, types: TypeRegistry, function: int, starting: Collection[Callee]
    ) -> tuple[int | None, Call | None]:
        passed: list[int | None] = []
        formats: list[Call] = []

        def on_call(call: Call) -> bool:
            if self._pointers.string(call.arguments[0] or 0) == types.key_format:
                formats.append(call)
            elif call.callee in starting:
                passed.append(call.arguments[0])
                return True
            return (
                len(call.frames) > 1
                and isinstance(call.callee, int)
                and len(self._graph.code(call.callee)) <= 32
            )

        self._tracer.run(function, on_call)
        return next(iter(passed), None), next(iter(formats), None)

    def _domain(self, types: TypeRegistry) -> str | None:
        for passed, call in self._key_calls(types):
            folded = call.arguments[2] if call else None
            for address in (passed, folded):
                if address and (name := self._pointers.string(address)):
                    return name
            empty = (
                self._pointers.image.peek(address, 1) == b"\0"
                for address in (passed, folded)
                if address
            )
            if passed == 0 or any(empty):
                return ""
        return None

    def _tag(self, types: TypeRegistry) -> str | None:
        calls = (call for _, call in self._key_calls(types) if call)
        return next(filter(None, (self._pointers.string(c.arguments[1] or 0) for c in calls)), None)

    def is_reached(self, function: int, entries: Iterable[str]) -> bool:
        """Whether one of the file's exported functions is seen to lead to `function`."""
        return any(function in self._reached_from(entry) for entry in entries)

    def _reach(self, entry: str) -> Collection[Callee]:
        """A module's definition points to its slots, and those to the function that fills it."""
        start, pointers = self._file.symbols.definition(entry).address, self._pointers
        level = set(self._tracer.run(start, lambda call: len(call.frames) < 2)[0].seen)
        roots = {start}
        for _ in range(3):
            roots.update(filter(pointers.is_function, level))
            tables = [address for address in level if pointers.image.is_mutable(address)]
            places = (table + 8 * word for table in tables for word in range(_TABLE_WORDS))
            level = {pointers.at(place).address for place in places if pointers.image.offset(place)}
        return self._graph.callers_below(roots)
