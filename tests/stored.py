"""The inputs that the files in `data/` were written for."""

from tests.kit import GLOBAL, OPTION, static_llvm

TABLE = "int table[%d] = {1}; int first(void) { return table[0]; }"


def clashing_wheels(site):
    """Two LLVMs in one wheel, and between two others a mixed library and a shared SONAME."""
    for name in ("a", "b"):
        site.module(f"pkg/_{name}.so", OPTION % f"option-{name}", *static_llvm())
    site.package("pkg", f"{GLOBAL}from . import _a, _b\nsys.setdlopenflags(os.RTLD_NOW)\n")
    for package, size in (("left", 1), ("right", 2)):
        site.library(f"{package}/libsolver.so.1", f"int solve{size}() {{ return 0; }}")
        source = TABLE % size + f"int solve{size}(); static int solved = solve{size}();"
        site.module(f"{package}/_m.so", source, needs=[f"{package}/libsolver.so.1"])
    site.package("left", f"{GLOBAL}from . import _m\nsys.setdlopenflags(os.RTLD_NOW)\n")
    site.package("right", "from . import _m\n")
    return site.wheels()
