"""Each way in which a load fails, beside a twin that works."""

import os
import shutil
import struct

import pytest
from elftools.elf.elffile import ELFFile

from packaging_tool import audit
from tests.kit import PYTHON_TAG, Site, only, succeed, tool, verdicts

MACHINE = os.uname().machine
TLS = (
    '__attribute__((tls_model("initial-exec"))) __thread char room[%d]; char *get() '
    "{ return room; }"
)


def needing(site, source=""):
    site.library("p/libdep.so", source)
    site.module("p/_m.so", needs=["p/libdep.so"])


def cut(site, is_broken):
    needing(site)
    if is_broken:
        os.truncate(site / "p/libdep.so", 40)


def link_as_text(site, is_broken):
    needing(site)
    if is_broken:
        site.write("p/libdep.so", "libdep.so.1")


def program(site, is_broken):
    needing(site)
    if is_broken:
        site.program("p/libdep.so", "int main() {}", "-pie")


def another_machine(site, is_broken):
    site.module("p/_m.so")
    if is_broken:
        data = bytearray((site / "p/_m.so").read_bytes())
        struct.pack_into("<H", data, 18, 21)  # e_machine: PowerPC 64
        (site / "p/_m.so").write_bytes(data)


def renamed_module(site, is_broken):
    site.module("p/_old.so" if is_broken else "p/_m.so").rename(site / "p/_m.so")


def hidden_entry_point(site, is_broken):
    site.module("p/_m.so", "", site.script("{ local: *; };" if is_broken else "{ global: *; };"))


def object_file(site, is_broken):
    module = site.module("p/_m.so")
    if is_broken:
        shutil.copy(site.object(""), module)


def debug_information(site, is_broken):
    shutil.copy(site.module("p/_m.so"), site / "p/libspare.so")
    succeed("objcopy", "--only-keep-debug", site / ("p/_m.so" if is_broken else "p/libspare.so"))


def static_tls(site, is_broken):
    needing(site, TLS % (65536 if is_broken else 64))


def no_search_path(site, is_broken):
    site.library("p/lib/libdep.so")
    flags = [] if is_broken else ["-Wl,-rpath,$ORIGIN/lib"]
    site.module("p/_m.so", "", "-Wl,--no-as-needed", site / "p/lib/libdep.so", *flags)


@pytest.mark.parametrize("is_broken", [True, False])
@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (cut, "unloadable-file"),
        (link_as_text, "unloadable-file"),
        (program, "unloadable-file"),
        (object_file, "unloadable-file"),
        (debug_information, "unloadable-file"),
        (another_machine, "unloadable-file"),
        (renamed_module, "missing-entry-point"),
        (hidden_entry_point, "missing-entry-point"),
        (static_tls, "static-tls"),
        (no_search_path, "missing-dependency"),
    ],
)
def test_an_error_means_that_the_import_fails(site, make, rule, is_broken):
    make(site, is_broken)
    site.package("p", "from . import _m")
    assert bool(site.python("import p").returncode) == is_broken
    # A folder has no tag, so it may be meant for any machine.
    for given in [site.wheel("p"), *[site.root] * (make is not another_machine)]:
        found = verdicts(audit([given]))
        assert (rule, "error") in found if is_broken else not found


@pytest.mark.parametrize(
    ("handler", "goes_on"),
    [
        ("ImportError: pass", True),
        ("Exception: pass", True),
        ("ImportError: import _m", False),
        ("ImportError: import _thread", True),
        ("ImportError: import _fallback", True),
        ("ModuleNotFoundError: pass", False),
        ("ImportError: pass\nfrom . import _m", False),
        ("ImportError:\n if id(0) < 0: raise", True),
        ("ImportError:\n if id(0) < 0: raise\n else: raise OSError", False),
    ],
)
def test_a_failure_that_the_code_catches_is_a_note(site, handler, goes_on):
    static_tls(site, is_broken=True)
    site.package("p", f"try: from . import _m\nexcept {handler}")
    site.package("_fallback")
    assert (site.python("import p").returncode == 0) == goes_on
    assert audit(site.wheels()).fails() != goes_on


def test_a_generated_wrappers_second_try_fails_too(site):
    static_tls(site, is_broken=True)
    helper = """import importlib
def helper():
    try:
        return importlib.import_module(__name__ + "._m")
    except ImportError:
        return importlib.import_module("_m")
_m = helper()
"""
    site.package("p", helper)
    assert "static TLS" in site.python("import p").stderr
    assert audit(site.wheels()).fails()


def test_static_tls_runs_out_between_two_wheels(site):
    for name in "ab":
        site.module(f"{name}/_m.so", TLS.replace("room", f"room_{name}") % 1024)
        site.package(name, "from . import _m")
        assert site.python(f"import {name}").returncode == 0
        assert not audit([site.wheel(name)]).fails()
    assert "static TLS" in site.python("import a, b").stderr
    assert ("static-tls", "error") in verdicts(audit(site.wheels()))


def repaired(wheel, tmp_path):
    result = tool("fix", wheel, "--out", tmp_path / "fixed")
    assert result.returncode == 0, result.stdout + result.stderr
    (fixed,) = (tmp_path / "fixed").iterdir()
    assert not verdicts(audit([fixed]))
    return Site(tmp_path / "installed").install(fixed)


def test_fix_adds_the_search_path(site, tmp_path):
    no_search_path(site, is_broken=True)
    site.package("p", "from . import _m")
    assert repaired(site.wheel("p"), tmp_path).python("import p").returncode == 0


def test_an_executable_stack_is_found_and_cleared(site, tmp_path):
    """glibc refuses it from 2.41 on. Before that, it makes the stack executable."""
    site.module("p/_m.so", "", "-Wl,-z,execstack")
    site.package("p", "from . import _m")
    stack = (
        "import p; print([row.split()[1] for row in open('/proc/self/maps') if '[stack]' in row])"
    )
    real = site.python(stack)
    assert "rwxp" in real.stdout or "executable stack" in real.stderr
    assert only(audit([site.wheel("p")]), "executable-stack").severity == "error"
    assert "rw-p" in repaired(site.wheel("p"), tmp_path).python(stack).stdout


@pytest.mark.parametrize(
    ("tag", "is_wrong"),
    [
        (f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_34_{MACHINE}", False),
        (f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_17_{MACHINE}", True),
    ],
)
def test_a_tag_must_cover_what_the_files_need(site, tag, is_wrong):
    site.module(
        "p/_m.so", "#include <sys/random.h>\nlong f(char *p) { return getrandom(p, 1, 0); }"
    )
    site.package("p", "from . import _m")
    assert (("wrong-tag", "error") in verdicts(audit([site.wheel("p", tag=tag)]))) == is_wrong


def test_a_program_with_an_undefined_symbol_does_not_start(site):
    site.library("libdep.so", "int wanted;")
    site.library("libuser.so", "extern int wanted; int *get() { return &wanted; }")
    main = "int *get(); int main() { return !get(); }"
    program = site.program("tool", main, needs=["libdep.so", "libuser.so"])
    assert not verdicts(audit([site.root]))
    site.library("libdep.so")
    assert "undefined symbol" in site.execute(program).stderr
    assert ("undefined-symbol", "error") in verdicts(audit([site.root]))


@pytest.mark.parametrize(("alignment", "fails"), [(64, False), (128, True)])
def test_static_tls_has_a_largest_alignment(site, alignment, fails):
    site.module("p/_m.so", f"__attribute__((aligned({alignment}))) " + TLS % 8)
    site.package("p", "from . import _m")
    assert bool(site.python("import p").returncode) == fails
    assert audit([site.wheel("p")]).fails() == fails


def test_a_programs_own_libraries_always_get_static_tls(site):
    site.library("libdep.so", TLS % 65536)
    assert site.execute(site.program("tool", needs=["libdep.so"])).returncode == 0
    assert not verdicts(audit([site.root]))


def not_for_dlopen(site, is_broken):
    site.module("p/_m.so", "", "-Wl,-z,nodlopen")


def misaligned(site, is_broken):
    module = site.module("p/_m.so")
    with module.open("rb+") as file:
        elf = ELFFile(file)
        code = next(n for n, part in enumerate(elf.iter_segments()) if part["p_flags"] & 1)
        address = elf.get_segment(code)["p_vaddr"]
        file.seek(elf["e_phoff"] + code * elf["e_phentsize"] + 16)
        file.write(struct.pack("<Q", address + 8))


def cut_in_the_middle(site, is_broken):
    os.truncate(site.module("p/_m.so"), 5000)


@pytest.mark.parametrize(
    ("make", "rule", "advice"),
    [
        (cut_in_the_middle, "unloadable-file", "build or download it again"),
        (link_as_text, "unloadable-file", "ship the library itself under this name"),
        (another_machine, "unloadable-file", "build it for the machine"),
        (misaligned, "unloadable-file", "strip it before `patchelf`"),
        (not_for_dlopen, "unloadable-file", "link it as an ordinary library"),
        (renamed_module, "missing-entry-point", "give the module in the source the file's name"),
        (hidden_entry_point, "missing-entry-point", "define PyInit__m with"),
    ],
)
def test_the_advice_fits_the_cause(site, make, rule, advice):
    make(site, is_broken=True)
    site.importing("p")
    assert site.python("import p").returncode
    assert only(audit([site.wheel("p")]), rule).fix.startswith(advice)


@pytest.mark.parametrize(("name", "severity"), [("libx.so", "error"), ("sample.bin", "warning")])
def test_a_damaged_file_that_nothing_loads(site, name, severity):
    os.truncate(site.library(f"p/{name}"), 5000)
    assert site.python(f"import ctypes; ctypes.CDLL('p/{name}')").returncode
    assert verdicts(audit(site.wheels())) == {("unloadable-file", severity)}


@pytest.mark.parametrize(
    ("make", "severity"), [(another_machine, "note"), (not_for_dlopen, "warning")]
)
def test_a_condition_may_choose_among_machines(site, make, severity):
    make(site, is_broken=True)
    (site / "p/_m.so").rename(site / "p/libx.so")
    load = "ctypes.CDLL(__path__[0] + '/libx.so')"
    site.package("p", f"import ctypes, os\nif os.getloadavg()[0] < 0:\n    {load}")
    assert site.python("import p").returncode == 0
    assert only(audit(site.wheels()), "unloadable-file").severity == severity


@pytest.mark.parametrize("has_header", [True, False])
def test_a_folders_executable_stack_is_judged_by_this_machines_loader(site, has_header):
    module = site.module("p/_m.so", "", "-Wl,-z,execstack")
    if not has_header:
        kind = struct.pack("<I", 0x6474E551)  # PT_GNU_STACK
        module.write_bytes(module.read_bytes().replace(kind, bytes(4), 1))
    site.importing("p")
    finding = only(audit([site.root]), "executable-stack")
    assert finding.severity == ("error" if site.python("import p").returncode else "warning")
    assert ("has no" in finding.evidence["p/_m.so"]) != has_header


def test_a_program_may_have_an_executable_stack(site):
    site.library("p/libdep.so", "", "-Wl,-z,execstack")
    assert site.execute(site.program("p/tool", needs=["p/libdep.so"])).returncode == 0
    assert not verdicts(audit(site.wheels()))
