"""One LLVM in a process: a shared library holds it for all the targets that meet through it."""

from collections.abc import Iterator, Mapping

from .graph import closure, contents
from .targets import Kind, Project, Target


class Sharing:
    """Which library holds each target's LLVM and MLIR. `hosts` maps registrations to targets."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._targets = [
            target
            for target in (*project.linked, *project.registrations)
            if target.kind is not Kind.PLUGIN
        ]
        self._libraries = {
            target: {part for part in closure(project, target) if part.shares_llvm}
            for target in self._targets
        }
        self._holders: dict[Target, Target] = {}
        for users in self._groups():
            if holder := self._best_holder(users):
                for target in self._targets:
                    if target in users or not self._libraries[target].isdisjoint([holder, *users]):
                        self._holders[target] = holder

    def _groups(self) -> list[list[Target]]:
        """The targets that use LLVM, joined wherever they depend on one shared library."""
        groups: list[list[Target]] = []
        for user in filter(self._uses_llvm, self._targets):
            libraries = self._libraries[user]
            joined = [
                group
                for group in groups
                if any(libraries & self._libraries[other] for other in group)
            ]
            groups = [group for group in groups if group not in joined]
            groups.append([*(other for group in joined for other in group), user])
        return groups

    def _uses_llvm(self, target: Target) -> bool:
        parts = contents(self._project, target, {}).chains
        return target.is_c_api or any(part.llvm or part.mlir for part in parts)

    def _best_holder(self, users: list[Target]) -> Target | None:
        if len(users) == 1:
            return users[0] if users[0].shares_llvm else None

        def can_hold(library: Target) -> bool:
            """A user that it depends on could not depend on it in turn."""
            return not any(user in users for user in closure(self._project, library)[1:])

        def rank(library: Target) -> tuple[bool, bool, int, int]:
            dependents = sum(library in self._libraries[user] for user in users)
            return library.is_c_api, library in users, dependents, len(self._libraries[library])

        met = set().union(*(self._libraries[user] for user in users))
        candidates = [target for target in self._targets if target in met and can_hold(target)]
        return max(candidates, key=rank, default=None)

    def has_llvm(self, target: Target) -> bool:
        """Whether it is a holder, or can borrow from one."""
        return target in self._holders

    def holder_of(self, target: Target, hosts: Mapping[str, str]) -> Target | None:
        """The library that the target borrows from. None if it keeps its own, or has none."""
        guests = contents(self._project, target, hosts).of_kind(Kind.REGISTRATION)
        holder = next(filter(None, map(self._holders.get, (target, *guests))), None)
        return None if holder is target else holder

    def borrowers(self, library: Target, hosts: Mapping[str, str]) -> list[Target]:
        return [user for user in self._project.linked if self.holder_of(user, hosts) is library]

    def prebuilt_parts(self, target: Target, hosts: Mapping[str, str]) -> list[Target]:
        """The targets whose `llvm` and `mlir` lists are linked into this one."""
        if target.kind is Kind.PLUGIN or self.holder_of(target, hosts):
            return []
        files = (target, *self.borrowers(target, hosts))
        parts = (part for file in files for part in contents(self._project, file, hosts).chains)
        return [part for part in dict.fromkeys(parts) if part.llvm or part.mlir]

    def moves(self, hosts: Mapping[str, str]) -> Iterator[str]:
        """A sentence for each target that names libraries, and does not get its own copy."""
        for target in self._project.linked:
            parts = contents(self._project, target, hosts).chains
            named = {
                "LLVM": [name for part in parts for name in part.llvm],
                "MLIR": [name.removeprefix("MLIR") for part in parts for name in part.mlir],
            }
            lists = [
                f"{title}'s {', '.join(dict.fromkeys(names))}"
                for title, names in named.items()
                if names
            ]
            if lists and (holder := self.holder_of(target, hosts)):
                yield f"{target.name}: '{holder.name}' links {' and '.join(lists)} for it"
