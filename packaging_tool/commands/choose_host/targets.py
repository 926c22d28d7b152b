"""A registration that is named as a target of a build tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.base.tables import unknown
from packaging_tool.inputs.build_trees.graph import LinkGraph
from packaging_tool.inputs.model import real_path


@dataclass(frozen=True)
class TreeTarget:
    """One target's objects, and the tree that builds them."""

    name: str
    tree: Path
    graph: LinkGraph
    objects: list[Path]
    is_archive: bool

    @property
    def archives(self) -> list[Path]:
        """The project's other static libraries, on which the objects may draw."""
        built = (path for path in self.graph.steps if path.suffix == ".a" and path.is_file())
        return [path for path in built if self.graph.steps[path].target != self.name]

    def line_for(self, host: str) -> str:
        """What links the registration into the file `host`, in the build's own language."""
        steps = [step for step in self.graph.steps.values() if step.output.name == Path(host).name]
        target = next((step.target for step in steps), f"<the target of {host}>")
        if (self.tree / "meson-private").is_dir():
            return f"in the definition of {target}: link_whole: {self.name}"
        if not (self.tree / "CMakeCache.txt").is_file():
            return f'in [tool.packaging-tool.build.targets.{self.name}]: host = "{target}"'
        # Unlike `target_link_libraries`, these agree with however the host is linked already.
        line = f"set_property(TARGET {target} APPEND PROPERTY LINK_LIBRARIES {self.name})"
        if not self.is_archive:
            return line
        # Nothing refers to a registration, so a linker would leave it in its archive.
        override = f"LINK_LIBRARY_OVERRIDE_{self.name} WHOLE_ARCHIVE"
        whole = f"set_property(TARGET {target} PROPERTY {override})"
        is_linked = any(self.objects[0] in step.archives for step in steps)
        return whole if is_linked else f"{line}\n{whole}"  # named twice, it would register twice


def find_target(name: str, trees: Sequence[Path]) -> TreeTarget:
    graph = LinkGraph(trees)
    for step, tree in graph.tree_of.items():
        if step.target == name and step.output.suffix == ".a" and step.output.is_file():
            return TreeTarget(name, tree, graph, [step.output], is_archive=True)
    # An object library has no link step, so only its folder tells of it.
    folders = {
        folder: tree
        for tree in map(real_path, trees)
        for pattern in ("**/CMakeFiles/*.dir", "objects/*")
        for folder in sorted(tree.glob(pattern))
    }
    for folder, tree in folders.items():
        if folder.name.removesuffix(".dir") == name and (objects := sorted(folder.rglob("*.o"))):
            return TreeTarget(name, tree, graph, objects, is_archive=False)
    known = {step.target for step in graph.tree_of}
    known.update(folder.name.removesuffix(".dir") for folder in folders)
    if name in known:
        raise InputError(f"{name}: the target has no objects yet; build it first")
    raise InputError(f"{trees[0]}: {unknown('target', name, sorted(known))}")


def installed_part(tree: Path) -> Path:
    """Our own builder's tree holds each file twice. The probe is without the homeless."""
    parts = (tree / name for name in ("probe", "site"))
    is_ours = (tree / "objects").is_dir() and not (tree / "CMakeCache.txt").exists()
    return next(filter(Path.is_dir, parts), tree) if is_ours else tree
