"""Judge every shared object as a host, and rank the safe ones."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..elf.hashed import common
from ..elf.names import demangled
from ..elf.symbols import Symbol, read_link_symbols
from ..errors import InputError
from ..inputs.environments import environments
from ..inputs.model import Binary, Progress, Role, reading
from ..inputs.reader import Paths, open_inputs
from ..libraries.catalogue import library_of, matches
from ..libraries.knowledge import Knowledge
from ..loader.model import Model
from ..loader.process import Link
from ..loader.simulate import check_sequence, exact, simulate
from ..plan.steps import Import, Load
from ..rules.wording import running, some
from .needs import Needs, read_needs
from .supply import supplies
from .what_if import meetings


@dataclass
class Candidate:
    file: str
    reasons: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)  # one for each thing that rules it out
    cost: tuple[int, ...] = ()

    @property
    def eligible(self) -> bool:
        return not self.remedies

    def rule_out(self, reason: str, remedy: str) -> None:
        self.reasons.insert(len(self.remedies), reason)
        self.remedies.append(remedy)


@dataclass(frozen=True)
class Choice:
    candidates: list[Candidate]  # best first

    @property
    def host(self) -> str | None:
        return next((one.file for one in self.candidates if one.eligible), None)

    @property
    def advice(self) -> list[str]:
        """With no safe host: the smallest changes that would make one."""
        nearest = [] if self.host else self.candidates[:3]
        changes = [
            f"for {one.file}: {', and '.join(dict.fromkeys(one.remedies))}" for one in nearest
        ]
        return changes if self.candidates else ["add an extension module that the package imports"]


def choose_host(
    paths: Paths,
    objects: Sequence[Path],
    sequence: Sequence[Import | Load],
    hides_new_copy: Callable[[str], bool],
    neighbours: Paths = (),
    progress: Progress | None = None,
) -> Choice:
    needs = read_needs(objects)
    with open_inputs(paths, neighbours, progress, whole=True) as inputs:
        found = environments(inputs)
        if not found:
            return Choice([])
        fitting = [one for one in found if one.binaries[0].elf.abi[0] == needs.machine]
        if not fitting:
            raise InputError(f"{objects[0]}: is for another machine than the inputs")
        if len(fitting) > 1:
            raise InputError("the inputs are several builds that install apart; pass one of them")
        model = exact(Model(fitting[0]))
        check_sequence([model], sequence)
        judge = _Judge(simulate(model), sequence, needs, hides_new_copy)
        files = [f for f in fitting[0].binaries if f.role is Role.MAIN and not f.elf.is_program]
        candidates = [judge.candidate(file) for file in files]
    return Choice(sorted(candidates, key=lambda one: (len(one.remedies), one.cost, one.file)))


class _Judge:
    def __init__(
        self,
        model: Model,
        sequence: Sequence[Import | Load],
        needs: Needs,
        hides_new_copy: Callable[[str], bool],
    ) -> None:
        self._model, self._needs, self._hides = model, needs, hides_new_copy
        self._knowledge = Knowledge()
        self._linked = functools.cache(_link_symbols)
        actions = [action for step in sequence for action in model.resolve(step) or ()]
        self._import = model.follow(model.start(), actions)
        self._importing = "`" + "; ".join(map(str, sequence)) + "`"

    def candidate(self, host: Binary) -> Candidate:
        candidate = Candidate(host.name)
        scenario = self._import
        if scenario.has([host]):
            candidate.reasons.append(f"{self._importing} loads it")
        else:
            remedy = "import it" if host.entry_points else "load it, or link it into a module,"
            candidate.rule_out(
                f"{self._importing} does not load it", f"{remedy} in {self._importing}"
            )
            later = (one for one in self._model.loading(host) if one.python)
            scenario = next(later, None) or self._model.loading(host)[0]
        link = scenario.process.links[host]
        for reason, remedy in self._registry_problems(host, scenario.process.links):
            candidate.rule_out(reason, remedy)
        cost = risks = 0
        for supply in supplies(host, list(link.needs), self._needs, self._knowledge, self._linked):
            candidate.reasons.append(str(supply))
            cost += supply.cost
            library, registry = supply.library, supply.library.registry
            writes = (
                registry
                and registry.reader_text
                and any(
                    matches(registry.route[0], name)
                    for name in self._needs.bundled.get(library, ())
                )
            )
            if writes and supply.is_new_copy and (reader := self._holder_of(library.name)):
                reason = (
                    f"the pass would register with its new {library.title}, not {reader.name}'s"
                )
                candidate.rule_out(reason, f"have it share {reader.name}'s {library.title}")
            if not supply.added:
                continue
            hides = self._hides(host.name)
            for aborts, reason in meetings(
                self._model, host, supply, hides, self._knowledge, self._linked
            ):
                if aborts:
                    remedy = f"hide its {library.title} with a version script (--hide-new-copy)"
                    candidate.rule_out(reason, remedy)
                else:
                    candidate.reasons.append(reason)
                    risks += 1
        programs = [one for one in self._model.loading(host) if one.python is None]
        if programs:
            candidate.reasons.append(f"also loaded by {some([running(one) for one in programs])}")
        elif any(file.elf.is_program for file in self._model.environment.binaries):
            candidate.reasons.append("no program links it")
        candidate.cost = bool(risks), cost, len(programs)
        return candidate

    def _holder_of(self, library: str) -> Binary | None:
        files = self._import.process.links
        return next((file for file in files if library in self._knowledge.copies(file)), None)

    def _defines(self, file: Binary, name: str) -> bool:
        symbol = self._linked(file).get(name)
        return name in file.symbols.exports or bool(symbol and symbol.defined)

    def _registry_problems(
        self, host: Binary, links: Mapping[Binary, Link]
    ) -> Iterator[tuple[str, str]]:
        """Why the registration would reach its registry never, or twice."""
        files = self._model.environment.binaries
        for name in self._needs.others:
            exporters = [f for f in files if name in f.symbols.exports and not f.elf.is_program]
            visible = next((f for f in links[host].scope if name in f.symbols.exports), None)
            private = name not in host.symbols.exports and self._defines(host, name)
            reached = host if private else visible
            readers = (one for one in links.values() if name in one.file.symbols.imports)
            used = {one.bindings.provider(name) for one in readers} - {None}
            used = used or {file for file in exporters if private and file in links}
            what = demangled(name)
            if reached is None and exporters:
                yield (
                    f"it cannot see {what} in {exporters[0].name}",
                    f"link it against {exporters[0].name}",
                )
            elif reached is None and not library_of(name):
                holder = next((file.name for file in files if self._defines(file, name)), "")
                reason = f"{what} is hidden in {holder}" if holder else f"no input defines {what}"
                yield reason, f"export {what} from a library that it links, or pass its archive too"
            elif reached and used and reached not in used:
                other = min(file.name for file in used if file)
                reason = f"it would call {what} in {reached.name}, while others use {other}"
                yield reason, f"have it take {what} from {other}"
            else:
                continue
            break
        for file in self._import.process.links:
            twice = sorted(common(self._needs.initialised, file.symbols.exports))
            if twice and file is not host and not self._defines(host, twice[0]):
                what = demangled(twice[0])
                reason = f"{file.name} already holds {what}, whose initialisers would run twice"
                yield reason, f"take that object from {file.name} instead of linking it again"


def _link_symbols(file: Binary) -> Mapping[str, Symbol]:
    with reading(file.name):
        return read_link_symbols(file.elf.contents.image) if file.elf.contents else {}
