"""Small distinctions that decide a verdict. Each is checked against a real load."""

import pytest

from packaging_tool import Import, Load, audit
from packaging_tool.auditing.judging import simulators
from packaging_tool.inputs.environments import environments
from packaging_tool.inputs.reader import open_inputs
from packaging_tool.model.scenarios.inferred import inferred
from tests.kit import GLOBAL, OPTION, RESTORE, only, predicted_bindings, static_llvm, verdicts

TABLE = "int table[%d] = {1}; int first(void) { return table[0]; }"


def after_a_global(site):
    site.package("left", f"{GLOBAL}from . import _a\n{RESTORE}")
    site.package("right", "from . import _b\n")
    return audit(site.wheels())


@pytest.mark.parametrize("is_loaded", [False, True])
def test_noload_promotes_but_does_not_load(site, is_loaded):
    site.library("pkg/liba.so", TABLE % 1, compiler="gcc")
    site.module("pkg/_b.so", TABLE % 2, compiler="gcc")
    site.package(
        "pkg",
        "import ctypes, os\npath = os.path.dirname(__file__) + '/liba.so'\n"
        + "ctypes.CDLL(path)\n" * is_loaded
        + "try:\n    ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_GLOBAL)\n"
        + "except OSError:\n    pass\nfrom . import _b",
    )
    real = site.real_bindings("import pkg")
    assert bool(real) == is_loaded
    assert predicted_bindings(site.root, "--import=pkg") == real


def test_a_hidden_dynamic_symbol_serves_no_lookup(site):
    import lief

    provider = site.library("pkg/liba.so", TABLE % 1, compiler="gcc")
    site.module("pkg/_b.so", TABLE % 2, compiler="gcc")
    binary = lief.ELF.parse(provider)
    binary.get_dynamic_symbol("table").visibility = lief.ELF.Symbol.VISIBILITY.HIDDEN
    binary.write(str(provider))
    code = "import ctypes; ctypes.CDLL('pkg/liba.so', ctypes.RTLD_GLOBAL); import pkg._b"
    steps = "--load=pkg/liba.so:global", "--import=pkg._b"
    assert predicted_bindings(site.root, *steps) == site.real_bindings(code) == set()


@pytest.mark.parametrize(("version", "is_taken"), [("GLIBCXX_3.4", True), ("OTHER_1", False)])
def test_the_systems_references_bind_within_a_family_of_versions(site, version, is_taken):
    source = "namespace std { __thread void *__once_callable; __thread void (*__once_call)(); }"
    name = version.replace("3.4", "3.4.11")
    script = site.script(f"{name} {{ global: *; }};")
    site.module("pkg/_a.so", source, script, "-Wl,--no-as-needed", "-lstdc++")
    trace = site.python("import pkg._a", LD_DEBUG="bindings").stderr.splitlines()
    real = [line for line in trace if "libstdc++.so.6 [0] to" in line and "_a.so" in line]
    assert bool(real) == is_taken
    assert bool(verdicts(audit(site.wheels()))) == is_taken


def test_a_newer_version_of_the_systems_library_is_taken_to_be_there(site):
    """A wheel's verdict must not hang on the libstdc++ that our data was derived from."""
    source = 'extern "C" void __cxa_pure_virtual() {}'
    script = site.script("CXXABI_9.9 { global: *; };")
    site.library("build/libstdc++.so.6", source, script, compiler="g++")
    user = 'extern "C" void __cxa_pure_virtual(); void (*kept)() = __cxa_pure_virtual;'
    site.library("pkg/libx.so", source)
    site.module("pkg/_a.so", user, needs=["build/libstdc++.so.6", "pkg/libx.so"])
    assert {row[2] for row in site.real_bindings("import pkg._a")} == {"build/libstdc++.so.6"}
    assert predicted_bindings(site.wheel("pkg"), "--import=pkg._a") == set()


def test_routes_that_load_a_file_alike_are_tried_once(site):
    site.library("pkg/libx.so")
    site.module("pkg/_other.so")
    for number in range(10):
        site.module(f"pkg/_m{number}.so", needs=["pkg/libx.so"])
    with open_inputs(site.wheels()) as inputs:
        (simulator,) = simulators(environments(inputs))
        pair = map(simulator.find_file, ("pkg/libx.so", "pkg/_other.so"))
        orders = {"; ".join(map(str, one.steps())) for one in inferred(simulator).together(*pair)}
    assert len(orders) == 1
    loaded = "; assert 'libx.so' in open('/proc/self/maps').read()"
    assert all(site.python(order + loaded).returncode == 0 for order in orders)


def test_overriding_another_projects_function_is_a_warning(site):
    site.library("right/libx.so", "int hook() { return 1; } int x = hook();")
    site.module("left/_a.so", "int hook() { return 2; }", needs=["right/libx.so"])
    assert site.real_bindings("import left._a") == {("right/libx.so", "_Z4hookv", "left/_a.so")}
    assert verdicts(audit(site.wheels())) == {("mixed-copies", "warning")}


@pytest.mark.parametrize(("version", "severity"), [(b"19.1.7", "warning"), (b"18.1.7", "error")])
def test_two_versions_of_llvm_in_one_wheel_are_two_builds(site, version, severity):
    own = "_ZN4llvm9DebugFlagE; _ZN4llvm12StringMapImpl*; _ZN4llvm13StringMapImpl*; _ZN4llvm4errs*;"
    script = site.script(f"{{ global: PyInit_*; {own} local: *; }};")
    for name in ("a", "b"):
        path = site.module(f"pkg/_{name}.so", OPTION % name, *static_llvm(), script)
    path.write_bytes(path.read_bytes().replace(b"19.1.7", version))
    site.package("pkg", f"{GLOBAL}from . import _a, _b")
    assert site.real_bindings("import pkg")
    found = {level for rule, level in verdicts(audit(site.wheels())) if rule == "mixed-copies"}
    assert ("error" in found) == (severity == "error")


@pytest.mark.parametrize(("more", "severity"), [("", None), ("virtual void more() {}", "error")])
def test_a_vtable_of_another_size_is_another_class(site, more, severity):
    source = "struct Shape { %s virtual int sides() { return 3; } }; static auto *kept = new Shape;"
    site.module("left/_a.so", source % more, "-O0")
    site.module("right/_b.so", source % "", "-O0")
    report = after_a_global(site)
    assert ("right/_b.so", "_ZTV5Shape", "left/_a.so") in site.real_bindings("import left, right")
    assert verdicts(report) == ({("mixed-copies", severity)} if severity else set())


@pytest.mark.parametrize(("scope", "severity"), [("c10", "error"), ("other", "note")])
def test_a_registry_behind_a_unique_pointer(site, scope, severity):
    source = f"""
        namespace {scope} {{ struct Dispatcher {{
          static Dispatcher &realSingleton();
          static Dispatcher &singleton() {{ static Dispatcher &s = realSingleton(); return s; }}
        }};
        Dispatcher &Dispatcher::realSingleton() {{ static Dispatcher real; return real; }} }}
        static auto *used = &{scope}::Dispatcher::singleton();"""
    for name in ("left/_a.so", "right/_b.so"):
        site.module(name, source, "-O0")
    assert any("singleton" in row[1] for row in site.real_bindings("import left._a, right._b"))
    assert verdicts(audit(site.wheels()), "note") == {("shared-unique", severity)}


def test_a_prefix_alone_does_not_make_a_library(site):
    source = 'extern "C" int ERR_name(int n) { return n + %d; } static int x = ERR_name(0);'
    site.module("left/_a.so", source % 1)
    site.module("right/_b.so", source % 2)
    assert only(after_a_global(site), "mixed-copies").library == ""
    assert site.real_bindings("import left, right")


def test_a_missing_symbol_is_no_error_where_a_dependency_is_missing(site):
    site.library("elsewhere/libx.so", "int x() { return 0; }")
    site.module("pkg/_a.so", "int x(); static int y = x();", needs=["elsewhere/libx.so"])
    site.package("pkg", "from . import _a")
    assert site.python("import pkg").returncode == 0
    assert verdicts(audit([site.wheel("pkg")]), "note") == {("missing-dependency", "note")}


def test_native_code_that_loads_globally_is_reported(site):
    opens = '#include <dlfcn.h>\nstatic void *handle = dlopen("libz.so.1", RTLD_NOW | RTLD_GLOBAL);'
    site.module("pkg/_a.so", OPTION % "a" + opens, *static_llvm())
    report = audit(site.wheels(), sequence=[Import("pkg._a")])
    (finding,) = [f for f in report.findings if "RTLD_GLOBAL on a file" in f.message]
    assert (finding.severity, "packaging-tool run" in finding.fix) == ("warning", True)
    assert (
        "ok" in site.python("import ctypes, pkg._a; ctypes.CDLL(None).inflate; print('ok')").stdout
    )


def test_a_stated_load_settles_an_orphan(site):
    for name, size in (("a", 1), ("b", 2)):
        site.library(f"pkg/lib{name}.so", TABLE % size, compiler="gcc")
    steps = [Load("pkg/liba.so", "global"), Load("pkg/libb.so")]
    assert (audit(site.wheels()).fails(), audit(site.wheels(), sequence=steps).fails()) == (
        False,
        True,
    )
