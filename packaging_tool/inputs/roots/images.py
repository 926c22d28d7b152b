"""Read what `docker export` and `docker save` write, and OCI layouts."""

import json
import posixpath
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.inputs.model import reading

from .layers import Forward, Unpacker, decompressed
from .root import Root

_MARKS = ("manifest.json", "index.json")
_PART_OF_AN_IMAGE = re.compile(r"blobs|oci-layout|repositories|(manifest|index)\.json|[0-9a-f]{64}")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}
_INDEX_DEPTH = 4

Open = Callable[[str], IO[bytes]]


class Unpacked(NamedTuple):
    """A system's files, and the environment variables that its image sets."""

    root: Root
    variables: dict[str, str]


def unpack(path: Path, scratch: Path, machine: str) -> Unpacked:
    """`machine` chooses among the images of an index. A root folder is read in place."""
    with reading(str(path)):
        path.stat()
        if path.is_dir():
            layout = Root(path)
            if layout.is_this_machine or not _is_a_layout(layout):
                return Unpacked(layout, {})
            return _of_an_image(path, lambda name: _open_in(layout, name), scratch, machine)
        if not path.is_file():
            raise InputError(f"{path}: not a regular file")
        if not _starts_like_an_image(path):
            root = _new_root(scratch)
            with path.open("rb") as file, decompressed(file, str(path)) as stream:
                Unpacker(root, str(path)).apply(stream, is_a_layer=False)
            return Unpacked(root, {})
        with _opened(path, scratch) as open_member:
            return _of_an_image(path, open_member, scratch, machine)


def _is_a_layout(folder: Root) -> bool:
    return any(folder.file(f"/{name}") for name in _MARKS) and "usr" not in folder.names_in("/")


def _new_root(scratch: Path) -> Root:
    (scratch / "root").mkdir()
    return Root(scratch / "root")


def _open_in(layout: Root, name: str) -> IO[bytes]:
    if not (file := layout.file(f"/{name}")):
        raise KeyError(name)
    return file.open("rb")


def _starts_like_an_image(path: Path) -> bool:
    with path.open("rb") as file, decompressed(file, str(path)) as stream:
        forward: Any = Forward(stream)
        names = (posixpath.normpath(member.name) for member in tarfile.TarFile(fileobj=forward))
        return bool(_PART_OF_AN_IMAGE.match(next((name for name in names if name != "."), "")))


@contextmanager
def _opened(path: Path, scratch: Path) -> Iterator[Open]:
    """Its members come in any order, so one that was compressed whole is first written out."""
    with path.open("rb") as file, decompressed(file, str(path)) as stream:
        plain = path
        if stream is not file:
            with (plain := scratch / "image.tar").open("wb") as copy:
                while chunk := stream.read(1 << 20):
                    copy.write(chunk)
                    _refuse_past(path, copy.tell(), limits.IMAGE_BYTES, "bytes")
        with tarfile.TarFile(plain) as archive:
            members = {}
            for member in archive:
                members[posixpath.normpath(member.name)] = member
                _refuse_past(path, len(members), limits.IMAGE_MEMBERS, "members")

            def open_member(name: str) -> IO[bytes]:
                if not (content := archive.extractfile(members[posixpath.normpath(name)])):
                    raise KeyError(name)
                return content

            yield open_member


def _refuse_past(path: Path, amount: int, limit: int, noun: str) -> None:
    if amount > limit:
        raise InputError(f"{path}: more than {limit:,} {noun}")


def _of_an_image(path: Path, open_member: Open, scratch: Path, machine: str) -> Unpacked:
    root = _new_root(scratch)
    unpacker = Unpacker(root, str(path))
    try:
        config, layers = _chosen(path, open_member, machine)
        _refuse_past(path, len(layers), limits.IMAGE_LAYERS, "layers")
        for name in layers:
            with open_member(name) as file, decompressed(file, f"{path}: {name}") as stream:
                unpacker.apply(stream, is_a_layer=True)
        settings = (config.get("config") or {}).get("Env") or ()
        return Unpacked(root, dict(text.partition("=")[::2] for text in settings))
    except KeyError as error:
        raise InputError(f"{path}: cut or incomplete image: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: not a valid image: {error}") from error


def _chosen(path: Path, open_member: Open, machine: str) -> tuple[dict[str, Any], list[str]]:
    """The configuration and the layers of the one image that is meant."""

    def read(name: str) -> Any:
        with open_member(name) as file:
            return json.loads(file.read(limits.SETTINGS_BYTES))

    try:
        listed = [(entry["Config"], entry["Layers"]) for entry in read("manifest.json")]
    except KeyError:
        listed = list(_manifests(read("index.json"), read, _INDEX_DEPTH))
    images = [(read(config), layers) for config, layers in dict(listed).items()]
    images = [image for image in images if image[0].get("os", "linux") == "linux"]
    if len(images) > 1:
        wanted = _ARCHITECTURES.get(machine, machine)
        images = [image for image in images if image[0].get("architecture") == wanted] or images
    if len(images) != 1:
        raise InputError(
            f"{path}: holds {len(images)} images for Linux; save one, or choose with --platform"
        )
    return images[0]


def _manifests(
    index: dict[str, Any], read: Callable[[str], Any], depth: int
) -> Iterator[tuple[str, list[str]]]:
    if "layers" in index:
        yield _blob(index["config"]), list(map(_blob, index["layers"]))
    entries = index.get("manifests", ()) if depth else ()
    for name in dict.fromkeys(map(_blob, entries[: limits.IMAGE_LAYERS])):
        try:
            manifest = read(name)
        except KeyError:  # an index also lists the machines whose images were not saved
            continue
        yield from _manifests(manifest, read, depth - 1)


def _blob(descriptor: dict[str, str]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"
