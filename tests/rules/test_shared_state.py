"""The edges of `shared-unique` and `captured-library`, each beside a real load."""

import pytest

from packaging_tool import audit
from tests import loaders
from tests.kit import TAG, only, verdicts

DISPATCHER = """
namespace c10 { struct Dispatcher {
  static Dispatcher &realSingleton();
  static Dispatcher &singleton() { static Dispatcher &s = realSingleton(); return s; }
  int operators;
}; }
extern "C" void on_import() { if (c10::Dispatcher::singleton().operators++ > %d) __builtin_trap(); }
"""
OWNER = "c10::Dispatcher &c10::Dispatcher::realSingleton() { static Dispatcher own; return own; }"


@pytest.mark.parametrize("has_its_own", [True, False])
def test_a_registry_behind_a_unique_reference_matters_only_between_owners(site, has_its_own):
    site.module("left/_m.so", DISPATCHER % 0 + OWNER)
    if has_its_own:
        site.module("right/_m.so", DISPATCHER % 0 + OWNER)
    else:
        site.module("right/_m.so", DISPATCHER % 1, needs=["left/_m.so"])
    for package in ("left", "right"):
        site.importing(package)
    assert bool(site.python("import left, right").returncode) == has_its_own
    assert (("shared-unique", "error") in verdicts(audit(site.wheels()))) == has_its_own


def test_musl_shares_no_unique_object(site):
    source = """
        int %s(void) { return 1; }
        __asm__(".data; .globl table; .type table, @gnu_unique_object; .size table, 8;"
                "table: .quad %s; .text");
    """
    for package in ("left", "right"):
        site.library(f"{package}/lib.so", source % (package, package), compiler="musl-gcc")
        site.package(package, "import ctypes\nctypes.CDLL(__path__[0] + '/lib.so')")
    assert loaders.musl(site)(site / "left/lib.so", site / "right/lib.so")
    tag = TAG.replace("linux", "musllinux_1_2")
    assert not verdicts(audit([site.wheel(name, tag=tag) for name in ("left", "right")]), "note")


def test_a_programs_copy_of_a_system_variable_captures_nothing(site):
    main = '#include <iostream>\nint main() { std::cout << "works"; }'
    program = site.program("pkg/tool", main, "-fno-pic", "-no-pie")
    site.package("pkg")
    assert site.execute(program).stdout == "works"
    assert not verdicts(audit([site.wheel("pkg")]), "note")


def test_a_capture_names_the_captured_part_and_only_its_symbols(site):
    source = "int deflateReset(void *stream) { return -2; } int crc32_z() { return 0; }"
    site.module("pkg/_m.so", source, "-Wl,--no-as-needed", "-lz", compiler="gcc")
    site.importing("pkg")
    finding = only(audit([site.wheel("pkg")]), "captured-library")
    assert (finding.severity, finding.names) == ("warning", ("deflateReset",))
    assert "deflate" in finding.message
    assert "version script" in finding.fix
