"""musl has no LD_DEBUG, so each library reports whose definition it got."""

import random

import pytest

from packaging_tool import Load, audit
from tests.kit import make_symbolic, predicted_bindings, verdicts

HOST = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
  for (int i = 1; i < count; i += 2)
    if (!dlopen(words[i], words[i + 1][0] == 'g' ? RTLD_NOW | RTLD_GLOBAL
                          : words[i + 1][0] == 'd' ? RTLD_NOW | 8 : RTLD_NOW)) return 1;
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


@pytest.mark.parametrize("mode", ["deepbind", "local"])
def test_no_flag_puts_a_file_before_the_global_scope(site, mode):
    reporter(site, "pkg/lib1.so", True)
    reporter(site, "pkg/lib2.so", True, "-Wl,-z,origin")
    if mode == "local":
        make_symbolic(site / "pkg/lib2.so")
    real = load(site, [("pkg/lib1.so", "global"), ("pkg/lib2.so", mode)])
    assert real == {("pkg/lib2.so", "owner", "pkg/lib1.so")}
    steps = "--load=pkg/lib1.so:global", f"--load=pkg/lib2.so:{mode}"
    assert predicted_bindings(site.wheel("pkg", tag=MUSL), *steps) == real


def test_a_library_that_was_opened_by_its_path_does_not_answer_to_its_soname(site):
    for folder in "ab":
        reporter(site, f"pkg/{folder}/libdep.so", True)
    reporter(site, "pkg/libuser.so", False, needs=["pkg/b/libdep.so"])
    real = load(site, [("pkg/a/libdep.so", "local"), ("pkg/libuser.so", "local")])
    assert real == {("pkg/libuser.so", "owner", "pkg/b/libdep.so")}
    steps = "--load=pkg/a/libdep.so", "--load=pkg/libuser.so"
    assert predicted_bindings(site.wheel("pkg", tag=MUSL), *steps) == real


@pytest.mark.parametrize("preferred", ["pkg/glibc-hwcaps/x86-64-v2/libdep.so", "pkg/libfast.so"])
def test_builds_for_better_cpus_and_filters_are_ignored(site, preferred):
    reporter(site, preferred, True)
    reporter(site, "pkg/libdep.so", True, "-Wl,--auxiliary,libfast.so", "-Wl,-rpath,$ORIGIN")
    reporter(site, "pkg/libuser.so", False, needs=["pkg/libdep.so"])
    real = load(site, [("pkg/libuser.so", "local")])
    assert real == {("pkg/libuser.so", "owner", "pkg/libdep.so")}
    assert predicted_bindings(site.wheel("pkg", tag=MUSL), "--load=pkg/libuser.so") == real


def test_only_origin_is_expanded(site):
    library = site.library("p/lib/libdep.so", compiler="musl-gcc")
    flags = ["-Wl,--no-as-needed", library, "-Wl,-rpath,$ORIGIN/$LIB"]
    site.library("p/libx.so", "", *flags, compiler="musl-gcc")
    assert refused(site, "p/libx.so")


def test_the_library_path_comes_before_an_rpath(site, monkeypatch):
    for folder in "ab":
        reporter(site, f"{folder}/libdep.so", True)
    reporter(site, "libuser.so", False, "-Wl,--disable-new-dtags", needs=["a/libdep.so"])
    host = site.program("../host", HOST, compiler="musl-gcc")
    real = site.execute(host, site / "libuser.so", "local", LD_LIBRARY_PATH=str(site / "b"))
    assert "libuser.so b/libdep.so" in real.stdout
    monkeypatch.setenv("LD_LIBRARY_PATH", str(site / "b"))
    assert predicted_bindings(site.root, "--load=libuser.so") == {
        ("libuser.so", "owner", "b/libdep.so")
    }


@pytest.mark.parametrize(
    ("name", "fails"), [("___tls_get_addr", False), ("__stat_time64", False), ("absent", True)]
)
def test_musl_has_more_symbols_on_a_32_bit_machine(site, name, fails):
    """No such loader is at hand. The names are from a published wheel and from musl's headers."""
    flags = ["--target=i386-linux-musl", "-nostdlib", "-fuse-ld=lld"]
    source = f"void {name}(void); void (*kept)(void) = {name};"
    site.library("p/libx.so", source, *flags, compiler="clang")
    wheel = site.wheel("p", tag=MUSL.replace("x86_64", "i686"))
    assert audit([wheel], sequence=[Load("p/libx.so")]).fails() == fails
