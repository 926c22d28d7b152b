"""Each kind of `fix:` line is carried out as it is written, and the result is loaded."""

import re

import pytest

from packaging_tool import audit
from tests.kit import GLOBAL, OPTION, Site, llvm_config, llvm_headers, only, static_llvm, tool

SHARED_LLVM = [f"-L{llvm_config('--libdir')[0]}", "-Wl,--no-as-needed", "-lLLVM-19"]
BORROWS = 'extern "C" void *LLVMContextCreate(); static void *context = LLVMContextCreate();'
IMPORT = "import pkg"


def advice(site, rule, code=IMPORT):
    assert site.python(code).returncode != 0
    finding = only(audit([site.root]), rule)
    assert finding.severity == "error"
    return finding.fix


def works(site, code=IMPORT):
    return site.python(code).returncode == 0 and not audit([site.root]).fails()


def flags_in(site, fix):
    quoted = re.findall(r"`([^`]+)`", fix)
    return [site.script(one) if one.startswith("{") else one for one in quoted]


@pytest.fixture
def exposed(site):
    site.module("pkg/_a.so", OPTION % "a", *static_llvm())
    site.package("pkg", f"{GLOBAL}from . import _a, _b")
    return site


def test_a_version_script(exposed):
    exposed.module("pkg/_b.so", OPTION % "b", *static_llvm())
    fix = advice(exposed, "registered-twice")
    assert fix.startswith("link pkg/_b.so with the version script")
    assert "PyModExport_*" in fix
    exposed.module("pkg/_b.so", OPTION % "b", *static_llvm(), *flags_in(exposed, fix))
    assert works(exposed)


@pytest.mark.parametrize(
    ("user", "flag"), [("", "exports only its own API"), (BORROWS, "-Bsymbolic")]
)
def test_a_library_keeps_what_others_use(exposed, user, flag):
    source = OPTION % "b" + "int own() { return 0; }"
    exposed.library("pkg/libb.so", source, *static_llvm())
    exposed.module("pkg/_b.so", f"int own(); int x = own(); {user}", needs=["pkg/libb.so"])
    fix = advice(exposed, "registered-twice")
    assert ("pkg/libb.so" in fix, flag in fix) == (True, True)
    flags = flags_in(exposed, fix) if user else [exposed.script("{ global: _Z3ownv; local: *; };")]
    exposed.library("pkg/libb.so", source, *static_llvm(), *flags)
    assert works(exposed)


def test_one_copy_is_shared_where_objects_cross(site):
    header = "namespace llvm { class LLVMContext; } void visit(llvm::LLVMContext *)"
    site.library("pkg/libcore.so", OPTION % "a" + header + "{}", *static_llvm())
    source = f"{OPTION % 'b'}{header}; static int done = (visit(nullptr), 0);"
    site.module("pkg/_b.so", source, *static_llvm(), needs=["pkg/libcore.so"])
    site.package("pkg", "from . import _b")
    assert advice(site, "registered-twice").startswith(
        "remove the static LLVM from the link of pkg/_b.so"
    )
    site.module("pkg/_b.so", source, *llvm_headers(), needs=["pkg/libcore.so"])
    assert works(site)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("mine", "mine", "define the option in only one"),
        ("mine", "debug-pass", "rename the option"),
    ],
)
def test_an_option_over_the_systems_llvm_is_renamed(site, first, second, words):
    for module, name in (("a", first), ("b", second)):
        site.module(f"pkg/_{module}.so", OPTION % name, *llvm_headers(), *SHARED_LLVM)
    site.package("pkg", "from . import _a, _b")
    fix = advice(site, "registered-twice")
    assert (words in fix, "pkg/_" in fix, "link" in fix) == (True, True, False)
    site.module("pkg/_b.so", OPTION % "renamed", *llvm_headers(), *SHARED_LLVM)
    assert works(site)


def test_a_borrowed_symbol_is_exported_again(site):
    site.library("pkg/libcore.so", OPTION % "a", *static_llvm(), "-Wl,--exclude-libs,ALL")
    site.module("pkg/_b.so", BORROWS, needs=["pkg/libcore.so"])
    site.package("pkg", "from . import _b")
    assert advice(site, "undefined-symbol").startswith("export LLVMContextCreate from pkg/libcore")
    script = site.script("{ global: LLVMContextCreate; local: *; };")
    site.library("pkg/libcore.so", OPTION % "a", *static_llvm(), script)
    assert works(site)


def test_a_forgotten_library_is_linked(site):
    site.library("pkg/libx.so", "int x() { return 0; }")
    site.module("pkg/_b.so", "int x(); static int y = x();")
    site.package("pkg", "from . import _b")
    assert advice(site, "undefined-symbol") == "link pkg/_b.so against pkg/libx.so"
    site.module("pkg/_b.so", "int x(); static int y = x();", needs=["pkg/libx.so"])
    assert works(site)


def test_unique_objects_are_made_private(site):
    source = """static int parse() { return %d; }
        struct Message { static inline int (*table[])() = {parse}; };
        extern "C" int which() { return Message::table[0](); }"""
    for number, package in enumerate(("left", "right")):
        site.module(f"{package}/_m.so", source % number, "-O0")
    code = "import ctypes, left._m, right._m; assert ctypes.CDLL('right/_m.so').which() == 1"
    assert site.python(code).returncode == 1
    assert "-fno-gnu-unique" in only(audit(site.wheels()), "shared-unique").fix
    site.module("right/_m.so", source % 1, "-O0", "-fno-gnu-unique")
    assert (site.python(code).returncode, audit(site.wheels()).fails()) == (0, False)


def test_the_safe_order_works(mixing, mixing_wheels):
    finding = only(audit(mixing_wheels), "mixed-copies")
    assert mixing.python("; ".join(finding.load_order)).returncode != 0
    assert finding.safe_order == ("import right", "import left")
    assert mixing.python("; ".join(finding.safe_order)).returncode == 0


def test_llvms_own_options_are_dropped_with_its_archives(site):
    core = llvm_config("--libfiles", "core")[0]
    site.module("pkg/_a.so", OPTION % "a", *llvm_headers(), *SHARED_LLVM)
    site.module("pkg/_b.so", BORROWS, core, *SHARED_LLVM)
    site.package("pkg", "from . import _a, _b")
    assert advice(site, "registered-twice").startswith(
        "remove LLVM's static archives from the link of pkg/_b.so"
    )
    site.module("pkg/_b.so", BORROWS, *SHARED_LLVM)
    assert works(site)


def test_a_copy_that_others_borrow_is_kept_local(site):
    for package in ("left", "right"):
        site.library(f"{package}/lib{package}.so", OPTION % package, *static_llvm())
        site.module(f"{package}/_m.so", BORROWS, needs=[f"{package}/lib{package}.so"])
    site.package("left", f"{GLOBAL}from . import _m\nsys.setdlopenflags(os.RTLD_NOW)")
    site.package("right", "from . import _m")

    def report():
        return audit([site.wheel("left")], neighbours=[site.wheel("right")])

    assert site.python("import left, right").returncode != 0
    fix = only(report(), "registered-twice").fix
    assert fix.startswith("keep left/libleft.so out of the global scope")
    site.library("left/libleft.so", OPTION % "left", *static_llvm(), *flags_in(site, fix))
    site.package("left", "from . import _m")
    assert (site.python("import left, right").returncode, report().fails()) == (0, False)


def test_an_environments_newer_library_is_preloaded(tmp_path):
    site = Site(tmp_path / "env/lib/python3.11/site-packages")
    newer, script = "../../libstdc++.so.6", site.script("GLIBCXX_9.9 { global: fresh; };")
    site.library(newer, "void fresh(void) {}", script, compiler="gcc")
    source = "void fresh(void); void (*kept)(void) = fresh;"
    site.module("conda/_m.so", source, needs=[newer], compiler="gcc")
    site.module("older/_m.so", "", "-Wl,--no-as-needed", "-lstdc++", compiler="gcc")
    code = "import older._m, conda._m"
    assert "GLIBCXX_9.9" in site.python(code).stderr
    preload = re.search("LD_PRELOAD=([^`]+)", only(audit([site.root]), "soname-clash").fix)[1]
    assert site.python(code, LD_PRELOAD=preload).returncode == 0


@pytest.mark.parametrize("use", ["library.api()", "getattr(library, 'api')()"])
@pytest.mark.parametrize("how", ["advice", "fix"])
def test_hiding_keeps_what_another_module_calls_through_a_handle(site, tmp_path, use, how):
    source = "int table[%d]; int api(void) { return table[0]; }"
    site.module("base/_m.so", source % 4, compiler="gcc")
    site.module("app/_m.so", source % 8, compiler="gcc")
    site.package("base", f"{GLOBAL}from . import _m\nsys.setdlopenflags(os.RTLD_NOW)")
    site.package("app", "from . import _m\nfrom .handle import library")
    site.write("app/handle.py", "import ctypes, app\nlibrary = ctypes.CDLL(app._m.__file__)")
    site.write("app/use.py", f"from app import library\n{use}")
    app, base = site.wheels()
    if how == "advice":
        fix = only(audit([app], neighbours=[base]), "mixed-copies").fix
        site.module("app/_m.so", source % 8, *flags_in(site, fix), compiler="gcc")
    else:
        assert tool("fix", app, "--with", base, "--out", tmp_path / "fixed").returncode == 0
        site.install(*(tmp_path / "fixed").iterdir())
    assert site.python("import base, app.use").returncode == 0
    assert not audit(site.wheels()).fails()


def test_a_word_elsewhere_does_not_keep_a_captured_function_exported(site):
    source = "int deflateEnd(void *stream) { return 0; }"
    flags = ["-Wl,--no-as-needed", "-lz"]
    site.module("p/_m.so", source, *flags, compiler="gcc")
    site.package("p", "import ctypes\nctypes.CDLL(None)\nfrom . import _m")
    site.write("p/names.py", "NAMES = ['deflateEnd']")
    fix = only(audit([site.root]), "captured-library").fix
    site.module("p/_m.so", source, *flags, *flags_in(site, fix), compiler="gcc")
    trace = site.python("import p", LD_DEBUG="bindings").stderr
    assert not re.search(r"libz\S+ \[0\] to \S+_m.so", trace)
