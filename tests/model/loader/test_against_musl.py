"""musl has no LD_DEBUG, so each library reports whose definition it got."""

import random

import pytest

from packaging_tool import Load, audit
from tests.kit import predicted_bindings, verdicts

HOST = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
  for (int i = 1; i < count; i += 2)
    if (!dlopen(words[i], RTLD_NOW | (words[i + 1][0] == 'g' ? RTLD_GLOBAL : 0))) return 1;
}
"""
REPORT = """
#include <stdio.h>
%s
__attribute__((constructor)) static void report(void) { if (&owner) printf("%s %%s\\n", owner); }
"""
MUSL = "cp311-cp311-musllinux_1_2_x86_64"


def load(site, loads):
    host = site.program("../host", HOST, compiler="musl-gcc")
    result = site.execute(host, *(word for name, mode in loads for word in (site / name, mode)))
    assert result.returncode == 0, result.stderr
    rows = (line.split() for line in result.stdout.splitlines())
    return {(user, "owner", provider) for user, provider in rows if user != provider}


def reporter(site, name, defines, *flags, **options):
    owner = f'char owner[] = "{name}";' if defines else "extern char owner[] __attribute__((weak));"
    site.library(name, REPORT % (owner, name), *flags, compiler="musl-gcc", **options)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(site, seed):
    rng, built = random.Random(seed), []
    for number in range(rng.randint(3, 6)):
        flags = rng.choice([[], *([site.script(f"V{n} {{global: *;}};")] for n in (1, 2))])
        name = f"pkg/{rng.choice(['', 'deep/'])}lib{number}.so"
        needs = rng.sample(built, min(len(built), rng.randint(0, 2)))
        reporter(site, name, rng.random() < 0.6, *flags, needs=needs)
        built.append(name)
    loads = [(rng.choice(built), rng.choice(["local", "global"])) for _ in range(4)]
    arguments = [f"--load={name}:{mode}" for name, mode in loads]
    assert predicted_bindings(site.wheel("pkg", tag=MUSL), *arguments) == load(site, loads)


def test_versions_do_not_keep_copies_apart(site):
    for number in (1, 2):
        reporter(site, f"pkg/lib{number}.so", True, site.script(f"V{number} {{global: *;}};"))
    real = load(site, [("pkg/lib1.so", "global"), ("pkg/lib2.so", "local")])
    assert real == {("pkg/lib2.so", "owner", "pkg/lib1.so")}
    assert predicted_bindings(site.root, "--load=pkg/lib1.so:global", "--load=pkg/lib2.so") == real


def test_runpath_is_inherited(site):
    reporter(site, "pkg/libs/libleaf.so", True)
    reporter(site, "pkg/libs/libmid.so", False, site / "pkg/libs/libleaf.so")
    site.library("pkg/libtop.so", "", needs=["pkg/libs/libmid.so"], compiler="musl-gcc")
    real = load(site, [("pkg/libtop.so", "local")])
    assert predicted_bindings(site.wheel("pkg", tag=MUSL), "--load=pkg/libtop.so") == real != set()


def test_unique_symbols_are_not_shared(site):
    for name in ("left", "right"):
        unique = f'extern char owner[]; __asm__(".data\\n.type owner,@gnu_unique_object\\nowner: .asciz \\"{name}/libx.so\\"\\n.size owner,9\\n.text");'  # fmt: skip  # noqa: E501
        site.library(f"{name}/libx.so", REPORT % (unique, f"{name}/libx.so"), compiler="musl-gcc")
    assert load(site, [("left/libx.so", "local"), ("right/libx.so", "local")]) == set()
    assert verdicts(audit([site.wheel(name, tag=MUSL) for name in ("left", "right")])) == set()


def refused(site, name):
    """Whether musl refuses the library. The audit must say the same."""
    host = site.program("../host", HOST, compiler="musl-gcc")
    fails = bool(site.execute(host, site / name, "local").returncode)
    assert audit([site.wheel("p", tag=MUSL)], sequence=[Load(name)]).fails() == fails
    return fails


@pytest.mark.parametrize(
    ("source", "flags", "fails"),
    [
        ("__thread int x; int *f() { return &x; }", ["-ftls-model=initial-exec"], True),
        ("__thread int x; int *f() { return &x; }", [], False),
        ("int x;", ["-Wl,-z,execstack"], False),
        ("int absent(); int f() { return absent(); }", [], True),
        ("int puts(const char *); int f(char *s) { return puts(s); }", [], False),
    ],
)
def test_what_musl_refuses(site, source, flags, fails):
    site.library("p/libx.so", source, *flags, compiler="musl-gcc")
    assert refused(site, "p/libx.so") == fails


def test_a_runpath_is_inherited_and_a_version_is_ignored(site):
    def deep(version):
        script = site.script(f"{version} {{ *; }};")
        return site.library(
            "p/lib/libdeep.so", "int f() { return 0; }", script, compiler="musl-gcc"
        )

    uses = "int f(); int g() { return f(); }"
    site.library("p/lib/libmiddle.so", uses, deep("V1"), compiler="musl-gcc")
    site.library(
        "p/libx.so", "", "-Wl,--enable-new-dtags", needs=["p/lib/libmiddle.so"], compiler="musl-gcc"
    )
    deep("V2")
    assert not refused(site, "p/libx.so")
