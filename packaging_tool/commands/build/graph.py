"""What each linked file takes in, and by which chain of dependencies."""

import graphlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .targets import Kind, Project, Target


@dataclass(frozen=True)
class Contents:
    """What goes into one linked file."""

    chains: dict[Target, tuple[str, ...]]  # its own code, registrations and static libraries
    shared: list[Target]

    def of_kind(self, kind: Kind) -> list[Target]:
        return [target for target in self.chains if target.kind is kind]


def contents(project: Project, target: Target, hosts: Mapping[str, str]) -> Contents:
    """`hosts` maps registrations to targets. Static libraries come in the order to link them."""
    chains: dict[Target, tuple[str, ...]] = {target: (target.name,)}
    for registration in project.registrations:
        if hosts.get(registration.name) == target.name:
            chains[registration] = (target.name, registration.name)
    shared: dict[Target, None] = {}
    pending = list(chains)
    for current in pending:
        for dep in (project.targets[name] for name in current.deps):
            if dep.kind is Kind.SHARED:
                shared |= {} if dep is target else {dep: None}
            elif dep not in chains:
                chains[dep] = (*chains[current], dep.name)
                pending.append(dep)
    uses = {
        other: [dep for dep in chains if dep.name in other.deps and dep is not target]
        for other in chains
    }
    order = list(graphlib.TopologicalSorter(uses).static_order())[::-1]
    return Contents({target: chains[target] for target in order}, list(shared))


def closure(project: Project, target: Target) -> list[Target]:
    """The target and all that it depends on, whose headers it may include."""
    found = [target]
    for current in found:
        found += [dep for dep in map(project.targets.__getitem__, current.deps) if dep not in found]
    return found


def duplicated_libraries(project: Project, hosts: Mapping[str, str]) -> Iterator[list[str]]:
    """A message's lines for each static library that reaches two files of one process."""
    linked = {target: contents(project, target, hosts) for target in project.linked}
    starts = {"Python's process": [t for t in linked if t.kind is not Kind.PROGRAM and t.install]}
    starts |= {f"the process of {t.name}": [t] for t in linked if t.kind is Kind.PROGRAM}
    for process, files in starts.items():
        for file in files:
            files += [library for library in linked[file].shared if library not in files]
        for library in project.targets.values():
            holders = [f for f in files if library in linked[f].of_kind(Kind.STATIC)]
            if len(holders) > 1:
                yield [
                    f"warning: static library '{library.name}' is linked into {len(holders)} "
                    f"files of {process}, each with its own state and initialisers",
                    *(f"  {f.path}: {' -> '.join(linked[f].chains[library])}" for f in holders),
                ]
