"""Real loaders besides this machine's. `ci/loaders` fetches the other releases of glibc."""

import platform
from pathlib import Path

import pytest

from tests.kit import ROOT, succeed

AARCH64 = "aarch64-linux-gnu-gcc"
THIS_GLIBC = platform.libc_ver()[1]
# Opens each file globally, and then calls its `works`, if it has one.
OPENER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **files) {
  for (int i = 1; i < count; i++) {
    void *library = dlopen(files[i], RTLD_NOW | RTLD_GLOBAL);
    if (!library) return puts(dlerror()), 1;
    int (*works)(void) = dlsym(library, "works");
    if (works && !works()) return 2;
  }
}
"""


def _opening(site, *command):
    return lambda *files: site.execute(*command, *files).returncode == 0


def glibc(site, version):
    """A function that tells whether that release loads some files. Skips if it is not there."""
    if version == THIS_GLIBC:
        return _opening(site, site.program("../open", OPENER, "-ldl", compiler="gcc"))
    folder, oldest = ((ROOT / "build/loaders" / name).resolve() for name in (version, "2.17"))
    if not folder.exists():
        pytest.skip(f"glibc {version} is not in build/loaders")
    flags = []
    if oldest.exists():  # so that every release can start the program
        root = oldest.parent
        flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-Wl,-rpath-link,{oldest}"]
        flags += [f"-L{root}/usr/lib64"]
    program = site.program("../open-anywhere", OPENER, *flags, "-ldl", compiler="gcc")
    loader = folder / "ld-linux-x86-64.so.2"
    return _opening(site, loader, "--inhibit-cache", "--library-path", folder, program)


def musl(site):
    return _opening(site, site.program("../open-musl", OPENER, compiler="musl-gcc"))


def aarch64(site, page):
    c_library = Path(succeed(AARCH64, "-print-file-name=libc.so.6").strip()).resolve()
    program = site.program("../open-aarch64", OPENER, compiler=AARCH64)
    return _opening(site, "/usr/bin/qemu-aarch64", "-p", page, "-L", c_library.parents[1], program)
