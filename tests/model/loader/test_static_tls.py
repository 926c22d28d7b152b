"""Who takes the room for static TLS, beside the real loader."""

import pytest

from packaging_tool import audit
from tests.kit import check, only, verdicts

INITIAL_EXEC = "-ftls-model=initial-exec"
OWN = "__thread char room_{0}[{1}]; char *get_{0}() {{ return room_{0}; }}"
BORROWS = "extern __thread char room_dep[]; char *get_{0}() {{ return room_dep; }}"


def importing_all(site, *modules):
    site.importing("p", ", ".join(modules))
    return "static TLS" in site.python("import p").stderr, audit(site.wheels())


def test_the_finding_names_who_took_the_room(site):
    for name, size in ("a", 1200), ("b", 600):
        site.module(f"p/_{name}.so", OWN.format(name, size), INITIAL_EXEC)
    fails, report = importing_all(site, "_a", "_b")
    finding = only(report, "static-tls")
    assert (fails, finding.files) == (True, ("p/_b.so", "p/_a.so"))
    assert "p/_a.so took 1,200 of the 1,664 bytes" in finding.message
    assert finding.fix.startswith("compile p/_a.so with `-ftls-model=global-dynamic`")
    assert "LD_PRELOAD=p/_a.so" in finding.fix
    assert site.python("import p", LD_PRELOAD=str(site / "p/_a.so")).returncode == 0
    site.module("p/_a.so", OWN.format("a", 1200), "-ftls-model=global-dynamic")
    fails, report = importing_all(site, "_a", "_b")
    assert (fails, report.findings) == (False, ())


def test_a_file_that_never_fits_blames_nobody_else(site):
    for name, size in ("a", 64), ("b", 4096):
        site.module(f"p/_{name}.so", OWN.format(name, size), INITIAL_EXEC)
    fails, report = importing_all(site, "_a", "_b")
    assert (fails, only(report, "static-tls").files) == (True, ("p/_b.so",))


def test_a_size_that_rounding_decides_is_a_warning(site):
    site.module("p/_a.so", OWN.format("a", 1680), INITIAL_EXEC)
    _, report = importing_all(site, "_a")
    assert verdicts(report) == {("static-tls", "warning")}


def test_the_defining_file_is_charged_once(site):
    site.library("p/libdep.so", OWN.format("dep", 1200), INITIAL_EXEC)
    for name in "ab":
        site.module(f"p/_{name}.so", BORROWS.format(name), INITIAL_EXEC, needs=["p/libdep.so"])
    fails, report = importing_all(site, "_a", "_b")
    assert (fails, report.findings) == (False, ())


@pytest.mark.parametrize("is_used", [True, False])
def test_data_that_was_used_dynamically_cannot_become_static(site, is_used):
    use = "static volatile char first = *get_dep();" * is_used
    site.library("p/libdep.so", OWN.format("dep", 8) + use)
    site.module("p/_a.so", needs=["p/libdep.so"])
    site.module("p/_b.so", BORROWS.format("b"), INITIAL_EXEC, needs=["p/libdep.so"])
    fails, report = importing_all(site, "_a", "_b")
    assert (fails, verdicts(report)) == (is_used, {("static-tls", "warning")})


@pytest.mark.parametrize(("size", "fails"), [(496, True), (1024, False)])
def test_a_descriptor_takes_room_only_if_it_is_small(site, size, fails):
    site.module("p/_a.so", OWN.format("a", size), "-mtls-dialect=gnu2")
    site.module("p/_b.so", OWN.format("b", 1408), INITIAL_EXEC)
    failed, report = importing_all(site, "_a", "_b")
    assert failed == report.fails() == fails


def test_a_descriptor_never_fails(site):
    site.module("p/_a.so", OWN.format("a", 1408), INITIAL_EXEC)
    site.module("p/_b.so", OWN.format("b", 496), "-mtls-dialect=gnu2")
    site.module("p/_c.so", OWN.format("c", 16), INITIAL_EXEC)
    fails, report = importing_all(site, "_a", "_b", "_c")
    assert (fails, report.findings) == (False, ())


def test_a_plugin_may_use_the_tls_that_its_program_started_with(site):
    site.library("libdep.so", OWN.format("dep", 65536))
    site.library("libplugin.so", BORROWS.format("a"), INITIAL_EXEC, needs=["libdep.so"])
    main = '#include <dlfcn.h>\nint main() { return !dlopen("./libplugin.so", 2); }'
    program = site.program("tool", main, needs=["libdep.so"])
    assert site.execute(program).returncode == 0
    assert check(site.root, "--program", program, "--load=libplugin.so").returncode == 0
