"""One library, from each linker with each flag that changes its dynamic section, on each loader."""

import shutil

import pytest

from packaging_tool import audit
from tests import loaders
from tests.kit import pack, run, verdicts
from tests.samples import OPENS

SOURCE = """
int getpid(void);
static int started, values[3] = {1, 2, 3};
int *pointers[] = {values, values + 1, values + 2};
__thread int own = 4;
__attribute__((constructor)) static void start(void) { started = getpid(); }
int works(void) { return started && *pointers[2] == 3 && own == 4; }
"""
LINKERS = ["bfd", "gold", "lld", "mold"]
FLAGS = [
    *("-z,lazy", "-z,now", "-z,norelro", "-z,nodelete", "-z,nodlopen", "-z,initfirst", "-z,origin"),
    *("-z,interpose", "-z,global", "-z,execstack", "-z,nocombreloc", "-z,noseparate-code"),
    *("-z,pack-relative-relocs", "--pack-dyn-relocs=relr", "--pack-dyn-relocs=android", "-z,rel"),
    *("--hash-style=sysv", "--hash-style=gnu", "--hash-style=both", "-Bsymbolic", "-z,rodynamic"),
    *("--default-symver", "--no-rosegment", "-z,max-page-size=4096", "-z,max-page-size=65536"),
]


def libraries(site, linker, compiler):
    """Each flag that the linker takes, with the file that it writes."""
    code = site.object(SOURCE, compiler=compiler)
    # A cross compiler looks for `ld` among its own tools, and then in the folders given with -B.
    path = shutil.which(f"{compiler[:-3]}ld.{linker}") or shutil.which(f"ld.{linker}")
    (site.root.parent / "ld").symlink_to(path)
    for number, flag in enumerate(FLAGS):
        file = site / f"lib{number}.so"
        done = run(compiler, f"-B{site.root.parent}", "-shared", code, f"-Wl,{flag}", "-o", file)
        if done.returncode == 0:
            yield flag, file


def is_reported(file, platform):
    files = {"p/__init__.py": (OPENS % ("libp.so", "")).encode(), "p/libp.so": file.read_bytes()}
    return bool(verdicts(audit([pack(file.parent / f"p-1-py3-none-{platform}.whl", files)])))


def assert_agreement(site, linker, compiler, platform, promised):
    results = {
        flag: (all(loads(file) for loads in promised), is_reported(file, platform))
        for flag, file in libraries(site, linker, compiler)
    }
    assert results["-z,now"] == (True, False)
    assert {flag: pair for flag, pair in results.items() if pair[0] == pair[1]} == {}


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("oldest", ["2.17", "2.28", loaders.THIS_GLIBC])
def test_glibc(site, linker, oldest):
    releases = {"2.17", "2.28", loaders.THIS_GLIBC, "2.41"}
    promised = [loaders.glibc(site, version) for version in releases if version >= oldest]
    assert_agreement(site, linker, "gcc", f"manylinux_{oldest.replace('.', '_')}_x86_64", promised)


@pytest.mark.parametrize("linker", LINKERS)
def test_musl(site, linker):
    # The tag admits releases before 1.2.4, which skip packed relocations, as a remote doubt.
    newest = "Version 1.2.3" not in run("/lib/ld-musl-x86_64.so.1").stderr
    platform = "musllinux_1_2_x86_64" if newest else "musllinux_1_1_x86_64"
    assert_agreement(site, linker, "musl-gcc", platform, [loaders.musl(site)])


@pytest.mark.parametrize("linker", LINKERS)
def test_aarch64_with_small_and_large_pages(site, linker):
    promised = [loaders.aarch64(site, page) for page in (4096, 65536)]
    # Only glibc 2.41 refuses an executable stack, and there is none for AArch64 to run here.
    promised.append(lambda file: file.name != f"lib{FLAGS.index('-z,execstack')}.so")
    assert_agreement(site, linker, loaders.AARCH64, "manylinux_2_36_aarch64", promised)
