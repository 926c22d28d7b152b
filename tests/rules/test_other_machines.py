"""Debian has no cross-compiled LLVM, so a small registry with LLVM's interface stands in."""

import pytest

from packaging_tool import Load, audit
from tests.kit import only, verdicts

INTERFACE = """
namespace llvm {
struct StringRef { const char *data; unsigned long size; };
namespace cl {
struct Option { StringRef name; void setArgStr(StringRef); void addArgument(); };
struct opt : Option {
  opt(const char *text) { setArgStr({text, __builtin_strlen(text)}); addArgument(); }
};
}}
"""
REGISTRY = """
extern "C" { int strcmp(const char *, const char *); int dprintf(int, const char *, ...); void abort(); }
static const char *names[9]; static int count;
void llvm::cl::Option::setArgStr(StringRef text) { name = text; }
void llvm::cl::Option::addArgument() {
  for (int i = 0; i < count; i++)
    if (!strcmp(names[i], name.data)) {
      dprintf(2, "CommandLine Error: Option '%s' registered more than once!", name.data);
      abort();
    }
  names[count++] = name.data;
}
"""  # noqa: E501


@pytest.mark.parametrize("flags", [["-O2", "-s"], ["-O0"], ["-O2", "-fno-plt"]])
@pytest.mark.parametrize("second", ["fold", "other"])
def test_aarch64_initialisers_are_read(site, flags, second):
    options = {"compiler": "aarch64-linux-gnu-g++"}
    site.library("libcore.so", INTERFACE + REGISTRY, **options)
    for library, name in (("liba.so", "fold"), ("libb.so", second)):
        source = f'{INTERFACE} static llvm::cl::opt one("{library}"), two("{name}");'
        site.library(library, source, *flags, needs=["libcore.so"], **options)
    site.program("main", needs=["liba.so", "libb.so"], **options)
    real = site.execute("/usr/bin/qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", site / "main")
    report = audit([site.root])
    assert ("'fold' registered more" in real.stderr) == (second == "fold") == report.fails()
    assert not report.fails() or only(report, "registered-twice").names == ("fold",)


def test_other_machines_are_judged_from_bindings_and_say_so(site):
    flags = ["--target=powerpc64le-linux-gnu", "-nostdlib", "-fuse-ld=lld"]
    source = INTERFACE + REGISTRY + 'static llvm::cl::opt option("verify-dom-info");'
    source = source.replace("void llvm::", "__attribute__((weak)) void llvm::")
    site.library("liba.so", source, *flags, compiler="clang++")
    site.library("libb.so", source, *flags, needs=["liba.so"], compiler="clang++")
    report = audit([site.root])
    assert ("registered-twice", "warning") in verdicts(report)
    assert "bindings alone" in only(report, "registered-twice").message


@pytest.mark.parametrize(("marker", "fails"), [("verify-dom-info", True), ("", False)])
def test_two_whole_copies_are_judged_by_their_components(site, marker, fails):
    """Only a copy with Core has options of its own, as the tests with the real LLVM show."""
    flags = ["--target=powerpc64le-linux-gnu", "-nostdlib", "-fuse-ld=lld"]
    source = INTERFACE + REGISTRY + f'static llvm::cl::opt option("{marker}");'
    source = source.replace("void llvm::", "__attribute__((weak)) void llvm::")
    source += 'const char *texts[] = {"inconsistency in registered CommandLine options"};'
    site.library("liba.so", source, *flags, compiler="clang++")
    site.library("libb.so", source, *flags, needs=["liba.so"], compiler="clang++")
    report = audit([site.root], sequence=[Load("libb.so")])
    assert (("registered-twice", "error") in verdicts(report)) == fails


LATE_OPTION = """
void register_flags() { static llvm::cl::opt option("fold"); }
"""
OPENING_A_PLUGIN = """
#include <dlfcn.h>
void register_flags();
int main(int, char **words) {
  register_flags();
  return !dlsym(dlopen(words[1], RTLD_NOW | RTLD_GLOBAL), "llvmGetPassPluginInfo");
}
"""


@pytest.mark.parametrize("name", ["fold", "other"])
def test_an_option_that_an_aarch64_program_registers_after_its_start(site, name):
    options = {"compiler": "aarch64-linux-gnu-g++"}
    core = INTERFACE + REGISTRY + 'static llvm::cl::opt own("help");' + LATE_OPTION
    site.library("libcore.so", core, "-O2", **options)
    plugin = f'static llvm::cl::opt option("{name}"); extern "C" void llvmGetPassPluginInfo() {{}}'
    site.library("libplugin.so", INTERFACE + plugin, "-O2", needs=["libcore.so"], **options)
    site.program("main", OPENING_A_PLUGIN, needs=["libcore.so"], **options)
    qemu = "/usr/bin/qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
    real = site.execute(*qemu, site / "main", site / "libplugin.so")
    report = audit([site.root])
    assert ("'fold' registered more" in real.stderr) == (name == "fold") == report.fails()
