import pytest

from packaging_tool import Import, audit
from tests.kit import GLOBAL, RESTORE, SCRIPTS, only, succeed, verdicts


def neighbours(site, left_is_global=False):
    site.package(
        "left", (GLOBAL * left_is_global) + "from . import _a\n" + RESTORE * left_is_global
    )
    site.package("right", "from . import _b\n")
    return audit(site.wheels())


def test_references_split_between_two_providers(site):
    new = 'extern "C" void *SSL_new() { return (void *)"%s"; }'
    use = 'extern "C" int SSL_connect(char *s) { return *s; }'
    site.module("left/_a.so", new % "boring")
    site.library("right/libssl-0123abcd.so", new % "open" + use)
    user = (
        'extern "C" { void *SSL_new(); int SSL_connect(void *); } int x = SSL_connect(SSL_new());'
    )
    site.module("right/_b.so", user, needs=["right/libssl-0123abcd.so"])
    finding = only(neighbours(site, True), "mixed-copies")
    assert {row[1:] for row in site.real_bindings("import left, right")} == {
        ("SSL_new", "left/_a.so"),
        ("SSL_connect", "right/libssl-0123abcd.so"),
    }
    assert (finding.severity, finding.library, finding.names) == ("error", "openssl", ("SSL_new",))
    assert "split" in finding.message


@pytest.mark.parametrize(
    "source",
    [
        "#include <cstdlib>\nvoid *operator new(size_t n) { return malloc(n + %d); }"
        "static int *volatile p = new int;",
        "template <int> __attribute__((noinline)) int f() { return %d; } static int x = f<0>();",
    ],
    ids=["operator new", "template"],
)
def test_intended_interposition_and_inline_code_are_harmless(site, source):
    site.module("left/_a.so", source % 1, "-O0")
    site.module("right/_b.so", source % 2, "-O0")
    assert verdicts(neighbours(site, True)) == set()
    assert site.real_bindings("import left, right")


@pytest.mark.parametrize(("taken", "severity"), [(2, "note"), (1, "error")])
def test_a_stable_abi_may_be_replaced_whole_but_not_in_half(site, taken, severity):
    functions = [f'extern "C" int {name}() {{ return %d; }}' for name in ("inflate", "inflateEnd")]
    site.module("left/_a.so", "".join(one % 1 for one in functions[:taken]))
    uses = "static int x = inflate() + inflateEnd();"
    site.module("right/_b.so", "".join(one % 2 for one in functions) + uses)
    finding = only(neighbours(site, True), "mixed-copies")
    assert len(site.real_bindings("import left, right")) == taken
    assert (finding.library, finding.severity) == ("zlib", severity)


@pytest.mark.parametrize(
    ("library", "taken", "kept", "severity"),
    [
        ("openmp", "GOMP_parallel", "GOMP_taskwait", "note"),
        ("openmp", "GOMP_parallel", "GOMP_loop_end", "error"),
        ("blas", "dgemm_", "dsyev_", "note"),
        ("", "solve_", "dsolve_", "error"),
        ("gfortran", "_gfortran_st_write", "_gfortran_matmul_r8", "note"),
    ],
)
def test_a_global_runtime_serves_a_neighbour(site, library, taken, kept, severity):
    function = 'extern "C" int %s() { return %d; }'
    site.module("left/_a.so", function % (taken, 1))
    site.library("right/libown.so", function % (taken, 2) + function % (kept, 2))
    user = f'extern "C" int {taken}(), {kept}(); int x = {taken}() + {kept}();'
    site.module("right/_b.so", user, needs=["right/libown.so"])
    finding = only(neighbours(site, True), "mixed-copies")
    assert ("right/_b.so", taken, "left/_a.so") in site.real_bindings("import left, right")
    assert (finding.library, finding.severity) == (library, severity)


def test_a_project_may_override_its_own_library(site):
    site.library("pkg/libx.so", "int hook() { return 1; } int x = hook();")
    site.module("pkg/_a.so", "int hook() { return 2; }", needs=["pkg/libx.so"])
    assert site.real_bindings("import pkg._a") == {("pkg/libx.so", "_Z4hookv", "pkg/_a.so")}
    assert verdicts(audit(site.wheels())) == set()


TABLE = """
static int parse() { return %d; }
struct Message { static inline int (*table[])() = {parse}; };
extern "C" int which() { return Message::table[0](); }
"""
STATE = 'inline int state = %d; extern "C" int which() { return state; }'
CONSTANT = 'inline const int limits[] = {%d, 0}; extern "C" int which(int n) { return limits[n]; }'


@pytest.mark.parametrize(
    ("source", "severity"), [(TABLE, "error"), (STATE, "note"), (CONSTANT, None)]
)
def test_unique_objects_join_local_modules(site, source, severity):
    site.module("left/_a.so", source % 1, "-O0")
    site.module("right/_b.so", source % 2, "-O0")
    report = neighbours(site)
    real = site.python("import ctypes, left, right; print(ctypes.CDLL('right/_b.so').which(0))")
    assert real.stdout == "1\n"
    assert verdicts(report, "note") == ({("shared-unique", severity)} if severity else set())


def test_unique_objects_within_one_build_are_fine(site):
    for name in ("a", "b"):
        site.module(f"pkg/_{name}.so", TABLE % 1, "-O0")
    assert site.real_bindings("import pkg._a, pkg._b")
    assert verdicts(audit(site.wheels())) == set()


def test_a_static_libstdcxx_that_exports_its_locale_ids(site):
    source = "#include <sstream>\nstatic bool done = !(std::ostringstream() << 1);"
    site.module("pkg/_a.so", source, "-static-libstdc++")
    trace = site.python("import ctypes, pkg._a; ctypes.CDLL('libstdc++.so.6')", LD_DEBUG="bindings")
    finding = only(audit(site.wheels()), "shared-unique")
    shared = [line for line in trace.stderr.splitlines() if f"`{finding.names[0]}'" in line]
    assert any("libstdc++.so.6 [0] to " in line and "_a.so" in line for line in shared)
    assert finding.severity == "warning"


OLD_STRING = """
#include <string>
template std::string &std::string::append(const char *, size_t);
static size_t size = std::string().append("text", 4).size();
"""


@pytest.mark.parametrize(
    ("exported", "crashes"),
    [("_ZNSs*reserve*;", True), ("_ZNSs*reserve*; *_S_empty_rep_storage*;", False), ("", False)],
)
def test_a_static_libstdcxx_that_hides_its_empty_string(site, exported, crashes):
    script = site.script(f"{{global: PyInit_*; {exported} local: *;}};")
    site.module(
        "right/_b.so", OLD_STRING, "-D_GLIBCXX_USE_CXX11_ABI=0", "-static-libstdc++", script
    )
    site.module("left/_a.so", "static int *volatile p = new int;")
    report = neighbours(site, True)
    assert site.python("import right, left").returncode == 0
    assert bool(site.python("import left, right").returncode) == crashes == report.fails()
    alone = audit([site.wheel("right")])
    assert verdicts(alone) == ({("exported-copy", "warning")} if crashes else set())
    if crashes:
        assert only(report, "mixed-copies").load_order == ("import left", "import right")
        succeed(
            SCRIPTS / "packaging-tool", "fix", *site.wheels(), "--out", site.root.parent / "out"
        )
        site.install(*(site.root.parent / "out").iterdir())
        assert site.python("import left, right").returncode == 0


@pytest.mark.parametrize("is_global", [False, True])
def test_another_builds_regex(site, is_global):
    for name in ("left/_a.so", "right/_b.so"):
        site.module(name, '#include <regex>\nstatic std::regex pattern("a+");')
    report = neighbours(site, is_global)
    moved = {row[1] for row in site.real_bindings("import left, right") if "_Scanner" in row[1]}
    found = [finding for finding in report.findings if "std::regex" in finding.message]
    assert bool(moved) == bool(found) == is_global
    assert all(one.severity == "warning" and moved <= set(one.names) for one in found)


def bundle(site, package, module, library_source, user_source, *flags):
    site.library(f"{package}/libsolver.so.1", library_source, *flags)
    site.module(f"{package}/{module}.so", user_source, needs=[f"{package}/libsolver.so.1"])


@pytest.mark.parametrize("versioned", [False, True])
def test_one_soname_for_two_libraries(site, versioned):
    old, new = "int solve() { return 1; }", "int more() { return 2; }"
    scripts = ["V1 {global: _Z5*;};", "V1 {global: _Z5*;}; V2 {global: _Z4*;} V1;"]
    flags = [[site.script(script)] * versioned for script in scripts]
    bundle(site, "left", "_a", old, "int solve(); static int x = solve();", *flags[0])
    bundle(site, "right", "_b", old + new, "int more(); static int x = more();", *flags[1])
    finding = only(neighbours(site), "soname-clash")
    assert (finding.severity, finding.load_order) == (
        "error",
        ("import left", "import right"),
    )
    assert finding.names[0] in site.python("import left, right").stderr
    assert site.python("import right, left").returncode == 0


def test_copies_that_differ_only_by_patching_are_one_library(site):
    for package, module in (("left", "_a"), ("right", "_b")):
        bundle(
            site,
            package,
            module,
            "int solve() { return 1; }",
            "int solve(); static int x = solve();",
        )
    succeed(SCRIPTS / "patchelf", "--set-rpath", "$ORIGIN/elsewhere", site / "right/libsolver.so.1")
    assert verdicts(neighbours(site), "note") == set()
    assert site.python("import left, right").returncode == 0


def test_a_library_that_two_wheels_bundle_belongs_to_both(site):
    for package in ("left", "right"):
        site.library(f"{package}/libold.so", "int join() { return 1; }")
    site.module("left/_a.so", needs=["left/libold.so"])
    site.library("right/libnew.so", "int join() { return 2; }")
    site.library(
        "right/libuser.so", "int join(); static int x = join();", needs=["right/libold.so"]
    )
    site.module("right/_b.so", needs=["right/libnew.so", "right/libuser.so"])
    site.package("left", "from . import _a")
    site.package("right", "import left, sys\nsys.setdlopenflags(2)\nfrom . import _b")
    assert site.real_bindings("import right") == {
        ("right/libuser.so", "_Z4joinv", "right/libnew.so")
    }
    assert verdicts(audit(site.wheels())) == set()


def test_a_system_library_under_the_systems_name(site):
    site.library("pkg/libz.so.1", "int x;")
    assert verdicts(audit(site.wheels())) == {("soname-clash", "warning")}


ONCE_STATE = "namespace std { __thread void *__once_callable; __thread void (*__once_call)(); }"
CALL_ONCE = """
#include <mutex>
static std::once_flag flag;
static int done = (std::call_once(flag, [] {}), 0);
"""
OLD_RANDOM_DEVICE = """
extern "C" void init(void **) asm("_ZNSt13random_device7_M_initERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
void init(void **device) { device[0] = device[1] = (void *)8; }
"""  # noqa: E501
USES_RANDOM_DEVICE = "#include <random>\nstatic unsigned seed = std::random_device()();"


@pytest.mark.parametrize(
    ("captor", "user", "flags", "crashes"),
    [
        (ONCE_STATE, CALL_ONCE, [], True),
        (OLD_RANDOM_DEVICE, USES_RANDOM_DEVICE, ["-D_GLIBCXX_USE_CXX11_ABI=0"], True),
        (OLD_RANDOM_DEVICE, USES_RANDOM_DEVICE, [], False),
    ],
    ids=["thread-local state", "forwarded call", "direct call"],
)
def test_a_captured_part_of_libstdcxx(site, captor, user, flags, crashes):
    site.module("left/_a.so", captor, "-Wl,--no-as-needed", "-lstdc++")
    site.module("right/_b.so", user, *flags)
    report = neighbours(site)
    assert (site.python("import left, right").returncode < 0) == crashes
    assert site.python("import right, left").returncode == 0
    assert verdicts(report) == {("captured-library", "error" if crashes else "warning")}


def test_captured_stateless_helpers_are_a_note(site):
    site.module("pkg/_a.so", "#include <string>\ntemplate class std::basic_string<char>;")
    assert verdicts(audit(site.wheels()), "note") == {("captured-library", "note")}


@pytest.mark.parametrize(("inline", "is_an_error"), [("inline", False), ("", True)])
def test_a_shared_table_of_inline_functions_mixes_no_builds(site, inline, is_an_error):
    source = """
    %s int version() { return %d; }
    template <class T> struct Table { static int (*const entries[1])(); };
    template <class T> int (*const Table<T>::entries[1])() = {version};
    extern "C" int ask() { return (*(int (*const volatile *)())Table<int>::entries)(); }
    """
    for number, name in enumerate("ab"):
        site.module(f"{name}/_m.so", source % (inline, number))
        site.package(name, "from . import _m")
    asked = "import a, b, ctypes; print(ctypes.CDLL(b._m.__file__).ask())"
    assert site.python(asked).stdout == "0\n"
    assert (("shared-unique", "error") in verdicts(audit(site.wheels()))) == is_an_error


def test_stand_ins_for_pythons_own_functions_are_harmless(site):
    source = 'extern "C" int PyThing_New() { return %d; } static int x = PyThing_New();'
    site.module("left/_a.so", source % 1)
    site.module("right/_b.so", source % 2)
    assert neighbours(site, True).findings == ()
    assert site.real_bindings("import left, right")


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        ("int hook() { return %d; } static int x = hook();", "warning"),
        ("int hook = %d, *x = &hook;", "note"),
        (
            "".join(f"int f{n}() {{ return 0; }} static int x{n} = f{n}();" for n in range(9))
            + "// %d",
            "note",
        ),
    ],
    ids=["a function", "data", "many functions"],
)
def test_only_a_few_functions_count_as_an_override(site, source, severity):
    site.library("right/libx.so", source % 1)
    site.module("left/_a.so", source % 2, needs=["right/libx.so"])
    assert {row[::2] for row in site.real_bindings("import left._a")} == {
        ("right/libx.so", "left/_a.so")
    }
    finding = only(audit(site.wheels()), "mixed-copies")
    assert (finding.severity, "replaces some of its functions" in finding.message) == (
        severity,
        severity == "warning",
    )


@pytest.mark.parametrize(
    ("mine", "advice"), [("left", "link left/_a.so with"), ("right", "link right/_b.so against")]
)
def test_advice_for_a_bundled_library_that_is_passed_by(site, mine, advice):
    site.module("left/_a.so", "int solve() { return 1; }")
    site.library("right/libown.so", "int solve() { return 2; }")
    site.module("right/_b.so", "int solve(); static int x = solve();", needs=["right/libown.so"])
    neighbours(site, True)
    assert site.real_bindings("import left, right") == {("right/_b.so", "_Z5solvev", "left/_a.so")}
    wheels = {package: site.wheel(package) for package in ("left", "right")}
    finding = only(audit([wheels.pop(mine)], neighbours=wheels.values()), "mixed-copies")
    assert finding.fix.startswith(advice)
    assert "one build of the code in right/libown.so runs with" in finding.message
    assert "1 reference to right/libown.so bound to left/_a.so" in finding.evidence["right/_b.so"]


@pytest.mark.parametrize(("taken", "severity"), [(1, "warning"), (2, None)])
def test_the_systems_zlib_may_be_replaced_whole_but_not_in_half(site, taken, severity):
    names = ["inflate", "inflateEnd"]
    site.module("left/_a.so", "".join(f'extern "C" void {n}() {{}}' for n in names[:taken]))
    user = 'extern "C" void inflate(), inflateEnd(); void (*kept[])() = {inflate, inflateEnd};'
    site.module("right/_b.so", user, "-lz")
    report = neighbours(site, True)
    assert len(site.real_bindings("import left, right")) == taken
    found = [f.severity for f in report.findings if f.rule == "mixed-copies"]
    assert found == ([severity] if severity else [])


def test_a_wheels_own_renamed_copy_is_meant_for_its_own_files(site):
    source = 'extern "C" int xcb_connect() { return 1; }'
    site.library("pkg/libxcb-0123abcd.so.1", source)
    site.library("../machine/libxcb.so.1", source)
    user = 'extern "C" int xcb_connect(); static int x = xcb_connect();'
    needs = ["pkg/libxcb-0123abcd.so.1", "../machine/libxcb.so.1"]
    site.module("pkg/_a.so", user, needs=needs)
    assert len(site.real_bindings("import pkg._a")) == 1
    assert not verdicts(audit(site.wheels()))


def test_a_renamed_copy_takes_calls_from_a_library_that_every_system_has(site):
    site.library("left/libX11-0123abcd.so.6", 'extern "C" void XOpenDisplay() {}')
    site.module("left/_a.so", needs=["left/libX11-0123abcd.so.6"])
    site.library("../machine/libX11.so.6", 'extern "C" void XOpenDisplay() {}')
    user = 'extern "C" void XOpenDisplay(); void (*kept)() = XOpenDisplay;'
    site.module("right/_b.so", user, needs=["../machine/libX11.so.6"])
    finding = only(neighbours(site, True), "mixed-copies")
    assert len(site.real_bindings("import left, right")) == 1
    assert (finding.severity, finding.fix) == ("warning", "load left/_a.so without RTLD_GLOBAL")


@pytest.mark.parametrize(
    ("declaration", "severity"),
    [
        ("int state = 1;", "warning"),
        ("__thread int state = 1;", "warning"),
        ("extern const int state = 1;", "note"),
    ],
)
def test_two_copies_of_one_build_matter_if_they_share_state(site, declaration, severity):
    source = f"namespace llvm {{ {declaration} const int *get() {{ return &state; }} }}"
    for name in "ab":
        site.module(f"pkg/_{name}.so", source)
    site.package("pkg", f"{GLOBAL}from . import _a, _b")
    assert len(site.real_bindings("import pkg")) == 1
    finding = only(audit(site.wheels()), "mixed-copies")
    assert (finding.severity, finding.fix == "none needed") == (severity, severity == "note")


def test_one_builds_regex_is_harmless(site):
    for name in "ab":
        site.module(f"pkg/_{name}.so", '#include <regex>\nstatic std::regex pattern("a+");')
    site.package("pkg", f"{GLOBAL}from . import _a, _b")
    assert any("_Scanner" in row[1] for row in site.real_bindings("import pkg"))
    assert not verdicts(audit(site.wheels()))


@pytest.mark.parametrize("mine", ["left", "right"])
def test_advice_for_unique_tables_names_the_users_own_file(site, mine):
    site.module("left/_a.so", TABLE % 1, "-O0")
    site.module("right/_b.so", TABLE % 2, "-O0")
    assert site.real_bindings("import left._a, right._b")
    wheels = {package: site.wheel(package) for package in ("left", "right")}
    finding = only(audit([wheels.pop(mine)], neighbours=wheels.values()), "shared-unique")
    assert finding.fix.startswith(f"compile {mine}/")
    assert "two copies of a library share" in finding.message


def test_thread_local_unique_state_is_shared_too(site):
    for number, name in enumerate(("left/_a.so", "right/_b.so")):
        site.module(name, STATE.replace("inline", "inline thread_local") % number, "-O0")
    report = neighbours(site)
    asked = "import ctypes, left, right; print(ctypes.CDLL('right/_b.so').which())"
    assert site.python(asked).stdout == "0\n"
    assert verdicts(report, "note") == {("shared-unique", "note")}


STREAM = "#include <sstream>\nstatic bool done = !(std::ostringstream() << 1);"


def test_a_program_with_a_static_libstdcxx_is_alone_in_its_process(site):
    program = site.program("pkg/tool", STREAM + "int main() {}", "-static-libstdc++", "-rdynamic")
    assert site.execute(program).returncode == 0
    assert not verdicts(audit(site.wheels()))


def test_a_static_libstdcxx_that_loads_first_owns_the_ids(site):
    site.module("left/_a.so", STREAM, "-static-libstdc++")
    site.module("right/_b.so", STREAM)
    trace = site.python("import left._a, right._b", LD_DEBUG="bindings").stderr.splitlines()
    assert any("libstdc++.so.6 [0] to" in line and "_a.so" in line for line in trace)
    report = audit(site.wheels(), sequence=[Import("left._a"), Import("right._b")])
    assert only(report, "shared-unique").severity == "error"


def test_a_static_libstdcxx_whose_neighbour_may_never_load_is_a_warning(site):
    site.module("left/_a.so", STREAM, "-static-libstdc++")
    site.library("right/libspare.so", STREAM)
    assert site.python("import left._a").returncode == 0
    assert "if anything loads it" in only(audit(site.wheels()), "shared-unique").message


def test_a_capture_that_may_never_happen_is_a_note(site):
    site.library("pkg/libspare.so", ONCE_STATE, "-Wl,--no-as-needed", "-lstdc++")
    assert verdicts(audit(site.wheels()), "note") == {("captured-library", "note")}


def test_a_captured_helper_needs_no_fix(site):
    site.module("pkg/_a.so", "#include <string>\ntemplate class std::basic_string<char>;")
    assert only(audit(site.wheels()), "captured-library").fix == "none needed"


def test_a_unique_table_is_judged_by_the_order_that_is_sure(site):
    site.module("left/_a.so", TABLE % 1, "-O0")
    site.library("right/libspare.so", TABLE % 2, "-O0")
    assert site.python("import left._a").returncode == 0
    assert only(audit(site.wheels()), "shared-unique").severity == "warning"


def test_unique_constants_are_not_named_among_shared_state(site):
    constant = CONSTANT.replace("which", "limit")
    site.module("left/_a.so", STATE % 1 + constant % 1, "-O0")
    site.module("right/_b.so", STATE % 2 + constant % 2, "-O0")
    assert {row[1] for row in site.real_bindings("import left._a, right._b")} == {"state", "limits"}
    assert only(audit(site.wheels()), "shared-unique").names == ("state",)


def test_a_guard_is_not_named_beside_its_object(site):
    source = "inline int &get() { static int made = rand() + %d; return made; } int *p = &get();"
    site.module("left/_a.so", "#include <cstdlib>\n" + source % 1, "-O0")
    site.module("right/_b.so", "#include <cstdlib>\n" + source % 2, "-O0")
    assert len(site.real_bindings("import left._a, right._b")) == 2
    assert only(audit(site.wheels()), "shared-unique").names == ("_ZZ3getvE4made",)


def test_a_global_libstdcxx_serves_a_static_copy_whole(site):
    site.module("left/_a.so", STREAM)
    prints = 'extern "C" int prints() { return (std::ostringstream() << 42).str() == "42"; }'
    site.module("right/_b.so", STREAM + prints, "-static-libstdc++")
    site.importing("left", "_a", is_global=True)
    asked = "import ctypes, left, right._b; assert ctypes.CDLL('right/_b.so').prints()"
    assert site.python(asked).returncode == 0
    report = audit(site.wheels(), sequence=[Import("left"), Import("right._b")])
    assert only(report, "shared-unique").severity == "warning"


def test_a_renamed_copy_with_a_stable_abi_is_a_note(site):
    source = 'extern "C" { void GOMP_parallel() {} void omp_get_thread_num() {} }'
    site.library("left/libgomp-0123abcd.so.1", source)
    site.module("left/_a.so", needs=["left/libgomp-0123abcd.so.1"])
    site.library("../machine/libgomp.so.1", source)
    user = 'extern "C" void GOMP_parallel(); void (*kept)() = GOMP_parallel;'
    site.module("right/_b.so", user, needs=["../machine/libgomp.so.1"])
    finding = only(neighbours(site, True), "mixed-copies")
    assert (len(site.real_bindings("import left, right")), finding.severity) == (1, "note")
