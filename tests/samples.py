"""Small packages, each with one kind of finding. Each function fills a site under a given name."""

import os

from tests.kit import GLOBAL, RESTORE

OPENS = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), %r)%s)\n"
# Enough of LLVM to be recognised as a copy of it.
LLVM = """
#include <cstdio>
#include <cstdlib>
namespace llvm {
int options;
void addOption() {
  if (!options++) return;
  fputs("CommandLine Error: Option 'x' registered more than once!\\n", stderr);
  fputs("inconsistency in registered CommandLine options\\n", stderr);
  abort();
} }
static int done = (llvm::addOption(), 0);
int only_in_%s;
"""
FLAGS = """
#include <cstdio>
#include <cstdlib>
#include <cstring>
namespace google {
struct FlagRegisterer { FlagRegisterer(const char *name); };
__attribute__((noinline)) FlagRegisterer::FlagRegisterer(const char *name) {
  static const char *seen[64];
  static int count;
  for (int i = 0; i < count; i++)
    if (!strcmp(seen[i], name)) fprintf(stderr, "flag '%%s' was defined twice\\n", name), abort();
  seen[count++] = name;
} }
static google::FlagRegisterer flag("%s");
"""
UNDEFINED = 'extern "C" int never_linked(); int use() { return never_linked(); }'
TLS = '__attribute__((tls_model("initial-exec"))) __thread char r[9000]; char *f() { return r; }'


def clean(site, name):
    site.module(f"{name}/_m.so")
    site.importing(name)


def outside_library(site, name):
    site.library("../outside/libabsent.so.1")
    site.module(f"{name}/_m.so", "", *site.unreachable("../outside/libabsent.so.1"))
    site.importing(name)


def no_search_path(site, name):
    library = f"{name}/lib/lib{name}.so"
    site.library(library)
    site.module(f"{name}/_m.so", "", *site.unreachable(library))
    site.importing(name)


def undefined_symbol(site, name):
    site.module(f"{name}/_m.so", UNDEFINED)
    site.importing(name)


def caught_failure(site, name):
    site.module(f"{name}/_m.so", UNDEFINED)
    site.package(name, "try:\n    from . import _m\nexcept ImportError:\n    _m = None\n")


def failure_under_a_condition(site, name):
    site.library(f"{name}/lib{name}.so", UNDEFINED)
    opens = (OPENS % (f"lib{name}.so", "")).replace("\nctypes", "\nif id(0): ctypes")
    site.package(name, opens)


def library_that_nothing_loads(site, name):
    clean(site, name)
    site.library(f"{name}/lib{name}.so", UNDEFINED)


def cut_library(site, name):
    site.library(f"{name}/lib{name}.so")
    site.module(f"{name}/_m.so", needs=[f"{name}/lib{name}.so"])
    os.truncate(site / f"{name}/lib{name}.so", 40)
    site.importing(name)


def no_entry_point(site, name):
    site.module(f"{name}/_other.so").rename(site / f"{name}/_m.so")
    site.importing(name)


def static_tls(site, name):
    site.module(f"{name}/_m.so", TLS)
    site.importing(name)


def executable_stack(site, name):
    site.module(f"{name}/_m.so", "", "-Wl,-z,execstack")
    site.importing(name)


def newer_glibc(site, name):
    source = "#include <unistd.h>\nint f() { return close_range(9, 9, 0); }"
    site.module(f"{name}/_m.so", source)
    site.importing(name)


def flag_defined_twice(site, name):
    for module in "ab":
        site.module(f"{name}/_{module}.so", FLAGS % name)
    site.package(name, f"{GLOBAL}from . import _a, _b\n{RESTORE}")


def global_only_by_a_variable(site, name):
    flag_defined_twice(site, name)
    code = GLOBAL.replace("\nsys", "\nif os.environ.get('SHARE'): sys")
    site.package(name, f"{code}from . import _a, _b\n{RESTORE}")


def unknown_mode(site, name):
    site.library(f"{name}/lib{name}.so", LLVM % name)
    site.package(name, OPENS % (f"lib{name}.so", ", id(0) % 1"))


def exported_copies(site, name):
    for number in range(5):
        site.library(f"{name}/lib{name}{number}.so", LLVM % f"part{number}")
    site.package(name, "".join(OPENS % (f"lib{name}{number}.so", "") for number in range(5)))


def calls_dlopen(site, name):
    source = "#include <dlfcn.h>\nvoid *plug(const char *name) { return dlopen(name, RTLD_NOW); }"
    site.module(f"{name}/_m.so", source, "-nostdlib")
    site.importing(name)


def source_that_does_not_parse(site, name):
    clean(site, name)
    site.write(f"{name}/odd.py", "import ctypes\nctypes.CDLL(((\n")


def one_soname_twice(site, name):
    for side in ("old", "new"):
        library = f"{name}_{side}/lib{name}.so.1"
        site.library(library, f'extern "C" int {side}_call() {{ return 0; }}')
        source = f'extern "C" int {side}_call(); int use() {{ return {side}_call(); }}'
        site.module(f"{name}_{side}/_m.so", source, needs=[library])
        site.importing(f"{name}_{side}")


def mixed_builds(site, name):
    for side, size in (("left", 1), ("right", 2)):
        source = f"int {name}_table[{size}] = {{1}}; int {side}() {{ return {name}_table[0]; }}"
        site.module(f"{name}_{side}/_m.so", source)
        site.importing(f"{name}_{side}", is_global=side == "left")


SAMPLES = [
    clean,
    outside_library,
    no_search_path,
    undefined_symbol,
    caught_failure,
    failure_under_a_condition,
    library_that_nothing_loads,
    cut_library,
    no_entry_point,
    static_tls,
    executable_stack,
    newer_glibc,
    flag_defined_twice,
    global_only_by_a_variable,
    unknown_mode,
    exported_copies,
    calls_dlopen,
    source_that_does_not_parse,
    one_soname_twice,
    mixed_builds,
]
TAG = f"py3-none-manylinux_2_28_{os.uname().machine}"


def wheels_of(site, sample, name):
    sample(site, name)
    folders = sorted(path.name for path in site.root.iterdir())
    return [site.wheel(folder, tag=TAG) for folder in folders if folder.split("_")[0] == name]
