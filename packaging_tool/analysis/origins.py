"""How a copy of a library got into a file: the linker's own reasons, from symbol to symbol."""

import functools
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.base.evidence import Origin
from packaging_tool.base.file_names import stable_name
from packaging_tool.elf.identity import build_id
from packaging_tool.inputs.build_trees.archives import archive_index
from packaging_tool.inputs.build_trees.graph import LinkGraph
from packaging_tool.inputs.build_trees.objects import ObjectFile, read_objects
from packaging_tool.inputs.build_trees.steps import LinkStep
from packaging_tool.inputs.folder import read_file
from packaging_tool.inputs.model import Binary, real_path
from packaging_tool.known.catalogue import Library

Chain = tuple[Path, ...]


class Origins:
    """Traces files through the link steps of their build trees."""

    def __init__(self, trees: Iterable[Path]) -> None:
        self._graph = LinkGraph(trees)
        self._objects = functools.cache(_readable_objects)
        self._index = functools.cache(_readable_index)
        self._members = functools.cache(self._members_by_symbol)
        self._known: dict[tuple[LinkStep, Library | None, frozenset[str]], Chain] = {}
        self._linked = [step for step in self._graph.steps.values() if step.output.suffix != ".a"]

    def of(self, file: Binary, library: Library | None, names: Sequence[str]) -> Origin | None:
        """Without a known `library`, the archive that defines one of `names` is looked for."""
        step = self._step_of(file) if file.is_given else None
        if not step:
            return None
        key = step, library, frozenset(() if library else names)
        if key not in self._known:
            self._known[key] = self._chain(*key)
        if not (chain := self._known[key]):
            return None
        shown = (file.file_name, *(archive.name for archive in chain))
        return Origin(file=file.name, chain=shown, location=self._location(step, chain))

    def _step_of(self, file: Binary) -> LinkStep | None:
        """A wheel's file may be stripped, or renamed by auditwheel or by its installation."""
        if file.path and (step := self._graph.steps.get(real_path(file.path))):
            return step
        identifier = build_id(file.elf)
        if identifier and identifier in self._by_build_id:
            return self._by_build_id[identifier]
        names = (file.file_name, file.elf.soname)
        return next(filter(None, (self._by_name.get(stable_name(name)) for name in names)), None)

    @functools.cached_property
    def _by_name(self) -> dict[str, LinkStep]:
        return {stable_name(step.output.name): step for step in self._linked}

    @functools.cached_property
    def _by_build_id(self) -> dict[bytes, LinkStep]:
        built = (step for step in self._linked if step.output.is_file())
        files = ((step, read_file(step.output, str(step.output))) for step in built)
        return {build_id(elf): step for step, elf in files if elf}

    def _chain(self, step: LinkStep, library: Library | None, names: frozenset[str]) -> Chain:
        """The archives from the file's own objects to the library's, breadth first."""
        goals = [path for path in step.archives if self._holds(path, library, names)]
        if not goals:
            return ()
        provider = {name: path for path in reversed(step.archives) for name in self._index(path)}
        own = (member for path in step.objects for member in self._objects(path))
        pending: deque[tuple[ObjectFile, Chain]] = deque((member, ()) for member in own)
        reached = {member for member, _ in pending}
        defined = {name for member in reached for name in member.defined}
        is_goal = set(goals).__contains__
        for archive in (None, *(path for path in step.archives if not is_goal(path))):
            # If nothing asks for the library, some archive is linked whole.
            members = self._objects(archive) if archive else []
            pending.extend(
                (member, (archive,)) for member in members if archive and member not in reached
            )
            while pending:
                current, chain = pending.popleft()
                for name in sorted(current.wanted - defined):
                    if not (source := provider.get(name)):
                        continue
                    longer = chain if source in chain[-1:] else (*chain, source)
                    if is_goal(source):
                        return longer
                    member = self._members(source).get(name)
                    if member and member not in reached:
                        reached.add(member)
                        pending.append((member, longer))
        return (goals[0],)

    def _members_by_symbol(self, archive: Path) -> dict[str, ObjectFile]:
        return {
            name: member for member in reversed(self._objects(archive)) for name in member.defined
        }

    def _holds(self, archive: Path, library: Library | None, names: frozenset[str]) -> bool:
        """A project's own archive has the library's templates too, but is not mostly made of it."""
        index = self._index(archive)
        if not library:
            return not names.isdisjoint(index)
        owned = sum(1 for _ in filter(library.owns, index))
        if archive not in self._graph.steps:
            return 4 * owned > len(index) or (owned > 0 and _is_named_for(archive, library))
        strong = (
            [name for member in self._objects(archive) for name in member.strong] if owned else []
        )
        return 2 * sum(1 for _ in filter(library.owns, strong)) > len(strong)

    def _location(self, step: LinkStep, chain: Chain) -> str:
        """The line that named the last archive, or else another of its package, or one before."""
        siblings = [path for path in step.archives if path.parent == chain[-1].parent]
        is_imported = chain[-1] not in self._graph.steps
        for archive in (chain[-1], *(siblings if is_imported else ()), *reversed(chain[:-1])):
            if lines := self._graph.lines_naming(step, archive):
                return lines[0]
        return ""


def _is_named_for(archive: Path, library: Library) -> bool:
    return archive.name.lower().startswith(f"lib{library.name}")


def _readable_objects(path: Path) -> list[ObjectFile]:
    """None if it is not built, or is LTO bytecode: the chain then skips it."""
    try:
        return read_objects(path)
    except InputError:
        return []


def _readable_index(path: Path) -> list[str]:
    return archive_index(path) if path.is_file() else []
