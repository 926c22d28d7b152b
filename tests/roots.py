"""Small root file systems with a real loader in them, and images of those."""

import gzip
import hashlib
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
import zstandard

from tests.kit import TAG, Site, run, succeed
from tests.loaders import OPENER

PYTHON = f"python3.{TAG.split('-')[0][3:]}"
SITE = f"usr/lib/{PYTHON}/site-packages"
COMPRESSORS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}


class Root(Site):
    """Its Python is a program that only opens the files that it is given."""

    def __init__(self, root, distribution="debian", compiler="gcc"):
        super().__init__(root)
        self.compiler = compiler
        program = self.program(f"usr/bin/{PYTHON}", OPENER, "-ldl", compiler=compiler)
        (self / "usr/bin/python3").symlink_to(PYTHON)
        self.write("etc/os-release", f'ID={distribution}\nVERSION_ID="12"\n')
        if compiler == "musl-gcc":
            paths = [f"/lib/ld-musl-{os.uname().machine}.so.1"]
        else:
            paths = [word for word in succeed("ldd", program).split() if word.startswith("/")]
        for path in paths:
            (self / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, self / path[1:])

    def add_library(self, folder, name):
        return self.library(f"{folder}/{name}", "int given;", compiler=self.compiler)

    def add_package(self, name, *needs):
        """One whose module needs libraries with these names, and has no path to them."""
        elsewhere = Site(self.root.parent / "elsewhere")
        libraries = [elsewhere.library(need, compiler=self.compiler) for need in needs]
        site = Site(self.root.parent / "package/site")
        source, flags = "void PyInit__m(void) {}", ["-Wl,--no-as-needed", *libraries]
        site.library(f"{name}/_m.so", source, *flags, compiler=self.compiler)
        site.importing(name)
        Site(self / SITE).install(wheel := site.wheel(name))
        return wheel

    def ldconfig(self, *folders):
        self.write("etc/ld.so.conf", "\n".join(folders))
        succeed(*_as_root(), "/sbin/ldconfig", "-r", self.root)

    def loads(self, package, **environment):
        command = "/usr/sbin/chroot", self.root, "/usr/bin/python3", f"/{SITE}/{package}/_m.so"
        result = run(*_as_root(), *command, env=environment)
        assert not result.stderr
        return result.returncode == 0


def _as_root():
    if os.geteuid() == 0:
        return []
    if run("/usr/bin/unshare", "-r", "true").returncode:
        pytest.skip("chroot needs root, or a user namespace")
    return ["/usr/bin/unshare", "-r"]


def tar_of(members):
    """Each value is a file's bytes, a link's target as text, or a folder to take whole."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                archive.add(content, name)
            elif isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def saved_image(path, layers, environment=(), form="docker", compression="gzip"):
    blobs = {}

    def blob(data):
        digest = hashlib.sha256(data).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = data
        return f"blobs/sha256/{digest}" if form == "docker" else {"digest": f"sha256:{digest}"}

    def encoded(value):
        return json.dumps(value).encode()

    config = blob(encoded({"os": "linux", "config": {"Env": list(environment)}}))
    names = [blob(COMPRESSORS[compression](tar_of(layer))) for layer in layers]
    if form == "docker":
        index = {"manifest.json": encoded([{"Config": config, "Layers": names}])}
    else:
        manifest = blob(encoded({"config": config, "layers": names}))
        index = {"index.json": encoded({"manifests": [manifest]})}
    path.write_bytes(tar_of(blobs | index))
    return path
