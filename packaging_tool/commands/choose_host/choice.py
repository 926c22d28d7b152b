"""Judge every shared object as a host, and rank the safe ones."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from packaging_tool.analysis.crossings import call_of, copy_used_by, first_taking_its_objects
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.auditing.judging import simulators
from packaging_tool.base.errors import InputError
from packaging_tool.base.steps import Import, Load
from packaging_tool.base.wording import short_symbol, some, some_symbols
from packaging_tool.elf.symbols import Symbol, read_link_symbols
from packaging_tool.inputs.environments import environments
from packaging_tool.inputs.model import Binary, Progress, Role, reading
from packaging_tool.inputs.reader import Paths, open_inputs
from packaging_tool.known.catalogue import Library
from packaging_tool.model.scenarios.inferred import inferred
from packaging_tool.model.scenarios.scenario import Scenario
from packaging_tool.model.scenarios.simulator import ALL_IMPORTS, Simulator
from packaging_tool.model.scenarios.stated import check_sequence

from .needs import Needs, read_needs
from .outcome import Candidate, Choice
from .reach import Obstacle, repeated, unreachable
from .supply import Supply, supplies
from .what_if import meetings


def choose_host(
    paths: Paths,
    objects: Sequence[Path],
    sequence: Sequence[Import | Load],
    hides_new_copy: Callable[[str], bool],
    neighbours: Paths = (),
    progress: Progress | None = None,
    archives: Sequence[Path] = (),
    lender: str = "",
) -> Choice:
    """`lender` names a file from which any host will get the LLVM and MLIR that it needs."""
    with open_inputs(paths, neighbours, progress, whole=True) as inputs:
        found = [environment for environment in environments(inputs) if environment.binaries]
        every = (file for item in inputs for file in item.binaries)
        libraries = [file for file in every if not file.elf.is_program and not file.entry_points]
        needs = read_needs(
            objects, archives, lambda name: any(name in file.symbols.exports for file in libraries)
        )
        if not found:
            return Choice([])
        fitting = [
            environment
            for environment in found
            if any(file.elf.abi[0] == needs.machine for file in environment.binaries)
        ]
        if not fitting:
            raise InputError(f"{objects[0]}: is for another machine than the inputs")
        if len(fitting) > 1:
            raise InputError("the inputs are several builds that install apart; pass one of them")
        simulator = simulators(fitting)[0].following(ALL_IMPORTS)
        check_sequence([simulator], sequence)
        judge = _Judge(simulator, sequence, needs, hides_new_copy, lender)
        files = [f for f in fitting[0].binaries if f.role is Role.MAIN and not f.elf.is_program]
        files = [file for file in files if file not in simulator.search.passed_over]
        candidates = [judge.candidate(file) for file in files]
    candidates.sort(key=lambda candidate: (len(candidate.remedies), candidate.cost, candidate.file))
    return Choice(candidates, import_fails=bool(judge.failure))


class _Judge:
    """Judges the candidates for one registration."""

    def __init__(
        self,
        simulator: Simulator,
        sequence: Sequence[Import | Load],
        needs: Needs,
        hides_new_copy: Callable[[str], bool],
        lender: str,
    ) -> None:
        self._lender = lender
        self._simulator, self._needs, self._hides = simulator, needs, hides_new_copy
        self._scenarios, self._is_stated = inferred(simulator), bool(sequence)
        self._knowledge = Knowledge()
        self._linked = functools.cache(_link_symbols)
        actions = [action for step in sequence for action in simulator.resolve(step) or ()]
        self._import = simulator.follow(simulator.start, actions)
        self._importing = "`" + "; ".join(map(str, sequence)) + "`"
        steps = self._import.since(simulator.start)
        refused = (each for step in steps for each in step.refused if not each.is_caught)
        self.failure = next((each.failure for each in refused), None)

    def candidate(self, host: Binary) -> Candidate:
        candidate = Candidate(host.name)
        process = self._check_loading(host, candidate).process
        files, needs, linked = self._simulator.environment.binaries, self._needs, self._linked
        missed = (unreachable(name, host, process, files, linked) for name in needs.others)
        if obstacle := next(filter(None, missed), None):
            candidate.rule_out(*obstacle)
        for obstacle in repeated(needs.initialised, host, self._import.process, linked):
            candidate.rule_out(*obstacle)
        direct = list(process.objects[host].needs.files)
        parts = [] if self._lender else supplies(host, direct, needs, self._knowledge, linked)
        if self._lender and needs.bundled:
            candidate.reasons.append(f"shares the one LLVM in {self._lender}")
        for supply in parts:
            for obstacle in self._other_copies(host, supply):
                candidate.rule_out(*obstacle)
        mixes = [self._check_supply(host, supply, candidate) for supply in parts]
        programs = [
            scenario for scenario in self._scenarios.loading(host) if scenario.python is None
        ]
        if programs:
            candidate.reasons.append(f"also loaded by {some(programs)}")
        elif any(file.elf.is_program for file in files):
            candidate.reasons.append("no program links it")
        candidate.cost = any(mixes), sum(supply.cost for supply in parts), len(programs)
        return candidate

    def _other_copies(self, host: Binary, supply: Supply) -> Iterator[Obstacle]:
        """The copy whose objects the registry would hand to the registration, if it is another."""
        library, own = supply.library, supply.lender or host
        function = first_taking_its_objects(library, self._needs.others)
        if not function:
            return
        for scenario in self._scenarios.all:
            for loaded in scenario.fresh:
                called = (f for f in loaded.bindings.foreign if call_of(library, loaded, f))
                if not any(function in file.symbols.exports for file in (loaded.file, *called)):
                    continue
                holder = copy_used_by(library, loaded, self._knowledge)
                if holder and holder is not own and any(self._scenarios.together(holder, host)):
                    yield Obstacle(
                        f"it would be handed objects of another {library}, that in {holder.name}, "
                        f"through {short_symbol(function)}",
                        f"link {library} into the registry's library alone, and export it there",
                    )
                    return

    def _check_loading(self, host: Binary, candidate: Candidate) -> Scenario:
        """A scenario that loads the host: the import, if it does."""
        if self._import.has([host]):
            candidate.reasons.append(f"{self._importing} loads it")
            return self._import
        if self.failure:
            detail = self.failure.message or f"undefined symbol {some_symbols(self.failure.names)}"
            reason = f"{self._importing} fails at {self.failure.file.name}: {detail}"
            candidate.rule_out(reason, "mend that load first; `check-dup-symbols` says how")
        elif self._is_stated:
            verb = "import" if host.entry_points else "load"
            remedy = f"make {self._importing} {verb} it"
            candidate.rule_out(f"{self._importing} does not load it", remedy)
        return min(self._scenarios.loading(host), key=lambda scenario: scenario.python is None)

    def _check_supply(self, host: Binary, supply: Supply, candidate: Candidate) -> bool:
        """Returns whether what it adds would mix with another copy, short of an abort."""
        candidate.reasons.append(str(supply))
        if not supply.added:
            return False
        title, mixes = supply.library.title, False
        if supply.is_new_copy and (reader := self._reader_of(supply.library)):
            reason = f"the pass would register with its new {title}, not {reader.name}'s"
            candidate.rule_out(reason, f"have it share {reader.name}'s {title}")
        hides = self._hides(host.name)
        for aborts, reason in meetings(
            self._simulator, self._scenarios, host, supply, hides, self._knowledge, self._linked
        ):
            if aborts:
                candidate.rule_out(
                    reason, f"hide its {title} with a version script (--hide-new-copy)"
                )
            else:
                candidate.reasons.append(reason)
                mixes = True
        return mixes

    def _reader_of(self, library: Library) -> Binary | None:
        """The loaded copy that is meant, if the registration is with the library's own registry."""
        registry, names = library.registry, self._needs.bundled.get(library, ())
        if not registry or not registry.reader_text:
            return None
        files = self._import.process.objects if registry.is_borrowed(names) else ()
        return next((file for file in files if library.name in self._knowledge.copies(file)), None)


def _link_symbols(file: Binary) -> Mapping[str, Symbol]:
    with reading(file.name):
        return read_link_symbols(file.elf.contents.image) if file.elf.contents else {}
