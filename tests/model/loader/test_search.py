"""Which file a needed name leads to, and when a reference is bound, beside the real loader."""

import os
import re
import struct
import sys

import pytest

from packaging_tool import audit
from tests.kit import MANYLINUX, SCRIPTS, Site, predicted_bindings, run, succeed, verdicts

WANTED = "int wanted() { return 1; }"
USES = "int wanted(); int use() { return wanted(); }"


def agree(site, code="import p", **options):
    """Whether it loads. The audit must say the same."""
    loads = site.python(code).returncode == 0
    assert audit([site.wheel("p")], **options).fails() != loads
    return loads


@pytest.mark.parametrize(
    ("outer", "inner", "loads"),
    [
        ("disable", None, True),
        ("enable", None, False),
        ("disable", "disable", True),
        ("disable", "enable", False),
    ],
)
def test_an_rpath_is_inherited_unless_a_runpath_is_there(site, outer, inner, loads):
    site.library("p/lib/libdeep.so", WANTED)
    own = [f"-Wl,--{inner}-new-dtags,-rpath,$ORIGIN/nowhere"] if inner else []
    site.library("p/lib/libmiddle.so", USES, *site.unreachable("p/lib/libdeep.so"), *own)
    site.module("p/_m.so", "", f"-Wl,--{outer}-new-dtags", needs=["p/lib/libmiddle.so"])
    site.package("p", "from . import _m")
    assert agree(site) == loads


def test_a_file_for_another_machine_is_passed_over(site):
    right = site.library("p/second/libdep.so", WANTED)
    data = bytearray(right.read_bytes())
    struct.pack_into("<H", data, 18, 21)  # e_machine: PowerPC 64
    site.write("p/first/libdep.so").write_bytes(data)
    site.module("p/_m.so", USES, "-Wl,-rpath,$ORIGIN/first", needs=["p/second/libdep.so"])
    site.package("p", "from . import _m")
    assert agree(site)


def test_a_library_answers_to_its_soname_once_it_is_loaded(site):
    site.library("p/hidden/libdep.so.1", WANTED)
    site.module("p/_m.so", USES, *site.unreachable("p/hidden/libdep.so.1"))
    (site / "p/hidden/libdep.so.1").rename(site / "p/hidden/libother.so")
    preload = "import ctypes\nctypes.CDLL(__path__[0] + '/hidden/libother.so')\n"
    site.package("p", preload + "from . import _m")
    assert agree(site)
    site.package("p", "from . import _m\n" + preload)
    assert site.python("import p").returncode
    assert verdicts(audit([site.wheel("p")]))


@pytest.mark.parametrize(("binding", "loads"), [("lazy", True), ("now", False)])
def test_a_lazy_load_defers_only_what_the_file_allows(site, binding, loads):
    site.module("p/_m.so", USES, f"-Wl,-z,{binding}")
    site.package("p", "import os, sys\nsys.setdlopenflags(os.RTLD_LAZY)\nfrom . import _m")
    real = run(sys.executable, "-B", "-c", "import p", cwd=site.root)
    assert (real.returncode == 0) == loads
    severity = "warning" if loads else "error"
    assert verdicts(audit([site.wheel("p")])) == {("undefined-symbol", severity)}


def test_a_build_for_a_better_cpu_is_preferred(site):
    if "x86-64-v2 (supported" not in run("ld.so", "--help").stdout:
        pytest.skip("this loader searches no such folder")
    site.library("p/libdep.so", WANTED)
    site.library("p/glibc-hwcaps/x86-64-v2/libdep.so", WANTED)
    site.module("p/_m.so", USES, needs=["p/libdep.so"])
    site.package("p", "from . import _m")
    real = site.real_bindings("import p")
    assert {target for _, _, target in real} == {"p/glibc-hwcaps/x86-64-v2/libdep.so"}
    assert predicted_bindings(site.root, "--import", "p") == real


def test_a_programs_copies_and_stubs_stand_for_its_librarys_symbols(site):
    library = "int data[4]; int f() { return data[0]; } void *own() { return (void *)f; }"
    site.library("libdep.so", library)
    main = "extern int data[4]; int f(); void *own(); int main() { return data[1] + (own() != f); }"
    program = site.program("tool", main, "-fno-pic", "-no-pie", needs=["libdep.so"])
    real = site.real_bindings(command=[program])
    assert {("libdep.so", "data", "tool"), ("libdep.so", "_Z1fv", "tool")} <= real
    assert predicted_bindings(site.root) == real
    assert not verdicts(audit([site.root]))


def searched_for(token):
    """What the real loader makes of a token in a search path."""
    environment = {"LD_DEBUG": "libs", "LD_LIBRARY_PATH": f"/start/{token}/end"}
    return re.search(r"/start/([^:]+)/end", run("/bin/true", env=environment).stderr)[1]


@pytest.mark.parametrize("token", ["$LIB", "${LIB}", "$PLATFORM"])
@pytest.mark.parametrize("is_there", [True, False])
def test_tokens_in_a_search_path(site, token, is_there):
    library = f"p/{searched_for(token) if is_there else 'elsewhere'}/libdep.so"
    site.library(library, WANTED)
    site.module("p/_m.so", USES, *site.unreachable(library), f"-Wl,-rpath,${{ORIGIN}}/{token}")
    site.importing("p")
    assert agree(site) == is_there


@pytest.mark.parametrize(("name", "loads"), [("sub/libdep.so", True), ("libdep.so", False)])
def test_a_needed_name_with_a_slash_is_a_path(site, name, loads):
    site.library("p/sub/libdep.so", WANTED)
    module = site.module("p/_m.so", USES, needs=["p/sub/libdep.so"])
    succeed(SCRIPTS / "patchelf", "--replace-needed", "libdep.so", f"$ORIGIN/{name}", module)
    site.importing("p")
    assert agree(site) == loads


def test_one_path_may_lead_each_file_to_its_own_library(site):
    for package in "ab":
        library = site.link(f"{package}/libdep.so", [site.object(WANTED)], "-shared")
        module = site.module(f"{package}/_m.so", USES, "-Wl,--no-as-needed", library)
        succeed(SCRIPTS / "patchelf", "--replace-needed", library, "$ORIGIN/libdep.so", module)
    real = site.real_bindings("import a._m, b._m")
    assert {target for _, _, target in real} == {"a/libdep.so", "b/libdep.so"}
    assert predicted_bindings(site.root, "--import=a._m", "--import=b._m") == real


def test_a_library_without_a_soname_answers_to_the_name_that_found_it(site):
    for package in "ab":
        site.link(f"{package}/libdep.so", [site.object(WANTED)], "-shared")
        flags = [f"-L{site / package}", "-ldep", "-Wl,-rpath,$ORIGIN"]
        site.module(f"{package}/_m.so", USES, *flags)
    real = site.real_bindings("import a._m, b._m")
    assert {target for _, _, target in real} == {"a/libdep.so"}
    assert predicted_bindings(site.root, "--import=a._m", "--import=b._m") == real


@pytest.mark.parametrize("has_its_own", [True, False])
def test_a_hard_link_searches_from_its_own_folder(site, has_its_own):
    """uv installs equal files of two packages as hard links."""
    inner = site.library("a/libinner.so", WANTED)
    flags = ["-Wl,--no-as-needed", "-Wl,-rpath,$ORIGIN"]
    outer = site.library("a/libouter.so", USES, *flags, inner)
    site.module("b/_m.so", "int use(); int call() { return use(); }", *flags, outer)
    site.importing("b")
    for library in (outer, inner) if has_its_own else (outer,):
        os.link(library, site / "b" / library.name)
    assert (site.python("import b").returncode == 0) == has_its_own
    assert audit([site.root]).fails() != has_its_own
    if has_its_own:
        assert predicted_bindings(site.root, "--import=b") == site.real_bindings("import b")


def test_hard_links_to_one_file_are_loaded_once(site):
    library = site.link("a/libdep.so", [site.object(WANTED)], "-shared")
    for package in "ab":
        module = site.module(f"{package}/_m.so", USES, "-Wl,--no-as-needed", library)
        succeed(SCRIPTS / "patchelf", "--replace-needed", library, "$ORIGIN/libdep.so", module)
    os.link(library, site / "b/libdep.so")
    real = site.real_bindings("import a._m, b._m")
    assert {target for _, _, target in real} == {"a/libdep.so"}
    assert predicted_bindings(site.root, "--import=a._m", "--import=b._m") == real


@pytest.mark.parametrize(("flags", "loads"), [([], True), (["-Wl,-z,nodefaultlib"], False)])
def test_a_file_may_forbid_the_default_folders(site, flags, loads):
    site.module("p/_m.so", "", "-Wl,--no-as-needed", "-lz", "-Wl,--as-needed", *flags)
    site.importing("p")
    assert (site.execute(sys.executable, "-S", "-c", "import p").returncode == 0) == loads
    report = audit(site.wheels())
    assert report.fails() != loads
    assert loads or "without `-z nodefaultlib`" in report.findings[0].fix


@pytest.mark.parametrize("way", ["rpath", "variable", "default"])
def test_only_a_folder_is_judged_by_what_this_machine_has(site, monkeypatch, way):
    outside = site.library("../outside/libdep.so", WANTED).parent
    flags = site.unreachable("../outside/libdep.so")
    variables = {"LD_LIBRARY_PATH": str(outside)} if way == "variable" else {}
    if way == "rpath":
        flags.append(f"-Wl,-rpath,{outside}")
    elif way == "default":
        flags = ["-Wl,--no-as-needed", "-lgflags"]
    site.module("p/_m.so", "", *flags)
    site.importing("p")
    assert site.python("import p", **variables).returncode == 0
    monkeypatch.setenv("LD_LIBRARY_PATH", variables.get("LD_LIBRARY_PATH", ""))
    assert verdicts(audit([site.root])) == set()
    assert verdicts(audit([site.wheel("p", tag=MANYLINUX)])) == {("missing-dependency", "warning")}


def test_a_folder_needs_the_versions_that_this_machine_has(site):
    site.library("../build/libz.so.1", WANTED, site.script("ZLIB_9.9 { *; };"))
    site.module("p/_m.so", USES, *site.unreachable("../build/libz.so.1"))
    site.importing("p")
    assert "ZLIB_9.9" in site.python("import p").stderr
    (finding,) = audit([site.root]).findings
    assert (finding.rule, finding.severity) == ("undefined-symbol", "error")
    assert finding.fix.startswith("install a newer libz.so.1")
    assert not audit(site.wheels()).fails()


def test_a_folders_file_for_another_machine_is_passed_over(site):
    data = bytearray(site.library("../second/libdep.so", WANTED).read_bytes())
    struct.pack_into("<H", data, 18, 21)  # e_machine: PowerPC 64
    site.write("../first/libdep.so").write_bytes(data)
    site.module("p/_m.so", USES, "-Wl,-rpath,$ORIGIN/../../first", needs=["../second/libdep.so"])
    site.importing("p")
    assert site.python("import p").returncode == 0
    assert audit([site.root]).findings == ()
    (site / "../second/libdep.so").unlink()
    assert site.python("import p").returncode
    assert {finding.rule for finding in audit([site.root]).findings} == {"missing-dependency"}


def test_a_loose_file_serves_wherever_its_name_is_wanted(site):
    library = site.library("one/libdep.so", WANTED)
    user = site.library("two/libuser.so", USES, library)
    code = "from ctypes import CDLL; CDLL('one/libdep.so'); CDLL('two/libuser.so')"
    assert len(site.real_bindings(code)) == 1
    assert predicted_bindings(library, user, f"--load={user}") == {
        (str(user), "_Z6wantedv", str(library))
    }


def test_a_wheel_is_installed_into_the_folder_that_is_given_with_it(site, tmp_path):
    built = Site(tmp_path / "built/site")
    library = built.library("dep/libdep.so", WANTED)
    site.module("p/_m.so", USES, library, "-Wl,-rpath,$ORIGIN/../dep")
    site.importing("p")
    wheel = built.wheel("dep")
    predicted = predicted_bindings(site.root, wheel, "--import=p")
    assert predicted == site.install(wheel).real_bindings("import p") != set()


@pytest.mark.parametrize(("shipped", "works"), [(WANTED, True), ("", False)])
def test_a_test_program_tries_the_library_as_the_wheel_ships_it(site, shipped, works):
    site.library("../build/libdep.so", WANTED)
    main = "int wanted(); int main() { return !wanted(); }"
    program = site.program("../tests/tool", main, "-Wl,-z,now", needs=["../build/libdep.so"])
    library = site.library("p/libdep-0123abcd.so", shipped)
    assert audit([site.wheel("p"), program]).fails() != works
    assert not audit([site.wheel("p")], neighbours=[program]).fails()
    os.replace(library, site / "../build/libdep.so")
    assert (site.execute(program).returncode == 0) == works


def test_an_environments_python_lends_its_rpath(tmp_path):
    """As conda's does. A small program stands for it, since only its RPATH matters."""
    site = Site(tmp_path / "env/lib/python3.11/site-packages")
    (tmp_path / "env/conda-meta").mkdir()
    library = site.library("../../libdep.so", WANTED)
    module = site.module("p/_m.so", USES, library)
    site.importing("p")
    main = "#include <dlfcn.h>\nint main(int, char **words) { return !dlopen(words[1], 2); }"
    main += 'extern "C" void PyModule_Create2() {}'
    for tags, loads in ("disable", True), ("enable", False):
        flag = f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/../lib"
        python = site.program("../../../bin/python3.11", main, flag, "-rdynamic")
        assert (site.execute(python, module).returncode == 0) == loads
        assert bool(verdicts(audit([site.root]))) != loads


def test_an_auxiliary_filter_may_be_absent(site):
    site.library("p/libdep.so", WANTED, "-Wl,--auxiliary,libabsent.so")
    site.module("p/_m.so", USES, needs=["p/libdep.so"])
    site.importing("p")
    assert agree(site)
    assert audit(site.wheels()).findings == ()
