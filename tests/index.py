"""A local package index, so that no test of packages by name needs the network."""

import hashlib
import io
import os
import tarfile
import zipfile

import packaging_tool
from tests.kit import Site, pack

LOAD = "import ctypes\nctypes.CDLL(__path__[0] + '/libuser.so', 2)\n"
PLATFORM = f"manylinux_2_17_{os.uname().machine}"


class LocalIndex:
    def __init__(self, root):
        self.root, self.folder = root, root / "index"
        self.folder.mkdir()
        self.flags = ["--no-index", "--find-links", self.folder]
        self.was_built = root / "a-source-package-was-built"

    def options(self, **more):
        return packaging_tool.Index(no_index=True, find_links=[self.folder], **more)

    def wheel(self, name, version, soname="", requires=(), more="", folder="index", tag=""):
        """Two wheels with one `soname` cannot be loaded together."""
        files = {f"{name}/__init__.py": b""}
        if soname:
            site = Site(self.root / f"{name}-{version}")
            site.library(soname, f'extern "C" int {name}() {{ return 0; }} {more}')
            user = f'extern "C" int {name}(); int use() {{ return {name}(); }}'
            site.library("libuser.so", user, needs=[soname])
            files = {
                f"{name}/{file}": (site / file).read_bytes() for file in (soname, "libuser.so")
            }
            files[f"{name}/__init__.py"] = LOAD.encode()
        tag = tag or f"py3-none-{PLATFORM if soname else 'any'}"
        return with_requirements(
            pack(self.root / folder / f"{name}-{version}-{tag}.whl", files), requires
        )

    def setup_script(self, name):
        return (
            f"open({str(self.was_built)!r}, 'w')\nimport "
            f"setuptools\nsetuptools.setup(name={name!r})"
        )

    def sdist(self, name):
        script, path = self.setup_script(name).encode(), self.folder / f"{name}-1.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            member = tarfile.TarInfo(f"{name}-1/setup.py")
            member.size = len(script)
            archive.addfile(member, io.BytesIO(script))
        return path

    def lock(self, *files):
        text = 'lock-version = "1.0"\ncreated-by = "a test"\n'
        for file in files:
            name, version = file.name.removesuffix(".tar.gz").split("-")[:2]
            digest = hashlib.sha256(file.read_bytes()).hexdigest()
            entry = f'{{ path = "index/{file.name}", hashes = {{ sha256 = "{digest}" }} }}'
            text += f'[[packages]]\nname = "{name}"\nversion = "{version}"\n'
            text += f"wheels = [{entry}]\n" if file.suffix == ".whl" else f"sdist = {entry}\n"
        return Site(self.root).write("pylock.toml", text)


def with_requirements(wheel, requires):
    with zipfile.ZipFile(wheel) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    lines = "".join(f"Requires-Dist: {text}\n" for text in requires).encode()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data + lines if name.endswith("/METADATA") else data)
    return wheel
