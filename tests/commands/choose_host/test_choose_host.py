"""The chosen host is linked and run; so is every host that is ruled out."""

import json

import pytest

from tests.kit import OPTION, Site, static_llvm, succeed, tool

REGISTRY = """
static int count;
extern "C" void add_pass() { count++; }
extern "C" int passes() { return count; }
"""
REGISTRATION = """
extern "C" { void add_pass(); void *LLVMContextCreate(); }
static int done = (LLVMContextCreate(), add_pass(), 0);
"""
HIDDEN = ("-s", "-Wl,--exclude-libs,ALL")
BASE = "pkg/libp.so"


def build(site, modules, init, host="", program=(), hide=()):
    """`modules` maps names to their LLVM component, or None, and their link flags."""

    def parts(name, component, flags):
        extra = [site.object(REGISTRATION)] if name == host else []
        llvm = static_llvm("core" if extra else component) if component or extra else []
        return [*flags, *llvm, *(hide if extra else ())], extra

    flags, extra = parts(BASE, None, ())
    site.library(BASE, REGISTRY, *flags, extra=extra)
    for name, (component, *own) in modules.items():
        flags, extra = parts(f"pkg/{name}.so", component, own)
        source = OPTION % name if component else ""
        site.module(f"pkg/{name}.so", source, *flags, extra=extra, needs=[BASE])
    site.program("pkg/tool", "int main() {}", *program, *static_llvm(), needs=[BASE])
    site.package("pkg", init)
    return site


def works(site):
    counted = site.python(f"import ctypes, pkg; print(ctypes.CDLL('{BASE}').passes())")
    return counted.stdout == "1\n" and site.execute(site / "pkg/tool").returncode == 0


def choose(site, *arguments, registration=None):
    registration = registration or site.object(REGISTRATION)
    words = ["--format=json", "--import=pkg", "--registration", registration, *arguments]
    result = tool("choose-host", site.wheel("pkg"), *words)
    choice = json.loads(result.stdout)
    assert result.returncode == (choice["host"] is None)
    assert all(candidate["reasons"] for candidate in choice["candidates"])
    return choice


def test_every_verdict_matches_a_real_link(site, tmp_path):
    modules = {
        "_m1": (None,),
        "_m2": ("support", *HIDDEN),
        "_m3": ("core", *HIDDEN),
        "_m4": ("core",),
    }
    init = "from . import _m1, _m2, _m3"
    choice = choose(build(site, modules, init))
    ranked = [candidate["file"] for candidate in choice["candidates"] if candidate["eligible"]]
    assert ranked == ["pkg/_m3.so", "pkg/_m2.so", "pkg/_m1.so"]
    for number, candidate in enumerate(choice["candidates"]):
        linked = build(Site(tmp_path / str(number)), modules, init, candidate["file"])
        assert works(linked) == candidate["eligible"], candidate


LOADS_BASE = "import ctypes; ctypes.CDLL(__path__[0] + '/libp.so')"


def test_with_no_safe_host_the_advice_works(site, tmp_path):
    choice = choose(build(site, {}, LOADS_BASE))
    assert choice["host"] is None
    assert "pkg/tool" in choice["candidates"][0]["reasons"][0]
    assert "--hide-new-copy" in choice["advice"][0]
    assert choose(site, "--hide-new-copy")["host"] == BASE
    hide = [site.script("{global: add_pass; passes; local: *;};")]
    assert works(build(Site(tmp_path / "hidden"), {}, LOADS_BASE, BASE, hide=hide))


def test_a_program_that_hides_its_copy_does_not_clash(site, tmp_path):
    sealed = [site.script("{local: *;};")]
    assert choose(build(site, {}, LOADS_BASE, program=sealed))["host"] == BASE
    assert works(build(Site(tmp_path / "linked"), {}, LOADS_BASE, BASE, program=sealed))


@pytest.fixture
def plain(site):
    site.library(BASE, REGISTRY)
    site.module("pkg/_a.so")
    site.module("pkg/_b.so", needs=[BASE])
    site.package("pkg", "from . import _a, _b")
    return site.object('extern "C" void add_pass(); static int done = (add_pass(), 0);')


@pytest.mark.parametrize("form", ["rcs", "rcsT"])
def test_a_host_must_see_the_registry(site, plain, tmp_path, form):
    succeed("ar", form, tmp_path / "libpass.a", plain)
    choice = choose(site, registration=tmp_path / "libpass.a")
    assert {one["file"] for one in choice["candidates"] if not one["eligible"]} == {"pkg/_a.so"}
    site.module("pkg/_a.so", extra=[plain])
    assert "undefined symbol: add_pass" in site.python("import pkg").stderr


def test_bad_registrations_are_named(site, plain, tmp_path):
    (tmp_path / "cut.a").write_bytes(b"!<arch>\nshort")
    (tmp_path / "cut.o").write_bytes(plain.read_bytes()[:100])
    for path in (tmp_path / "cut.a", tmp_path / "cut.o", tmp_path / "absent.o", site / BASE):
        result = tool("choose-host", site.root, "--import=pkg", "--registration", path)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert path.name in result.stderr
