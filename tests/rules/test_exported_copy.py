"""What an exported copy risks beside a neighbour that was not passed."""

import pytest

from packaging_tool import audit
from tests.kit import OPTION, USES_OPTIONS, only, static_llvm, verdicts

SOURCE = OPTION % "own" + USES_OPTIONS


def exporter(site, package, *flags, module="_m", is_global=False):
    site.module(f"{package}/{module}.so", SOURCE, *flags, *static_llvm("support"))
    site.importing(package, module, is_global)


def crosses(site, code):
    """Whether a reference binds from one package to the other. The import may abort for it."""
    trace = site.python(code, LD_DEBUG="bindings").stderr.splitlines()
    return any("/p/_m.so" in line and "/other/_m.so" in line for line in trace)


@pytest.mark.parametrize(
    ("flags", "is_global", "severity", "risk"),
    [
        ([], False, "warning", "any neighbour loaded globally will take over"),
        (["-Wl,-Bsymbolic"], False, "note", "its own references are bound"),
        (["-Wl,-Bsymbolic"], True, "warning", "it is loaded globally"),
    ],
)
def test_the_risk_is_the_one_that_a_neighbour_meets(site, flags, is_global, severity, risk):
    exporter(site, "p", *flags, is_global=is_global)
    exporter(site, "other", is_global=True)
    assert crosses(site, "import other, p") == (not flags)
    assert crosses(site, "import p, other") == is_global
    finding = only(audit([site.wheel("p")]), "exported-copy")
    assert (finding.severity, risk in finding.message) == (severity, True)


def test_a_global_load_that_may_not_happen_is_not_stated_as_a_fact(site):
    exporter(site, "p", "-Wl,-Bsymbolic")
    flags = "if os.getloadavg()[0] < 0:\n    sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
    site.package("p", f"import os, sys\n{flags}\nfrom . import _m")
    exporter(site, "other")
    assert not crosses(site, "import p, other")
    assert only(audit([site.wheel("p")]), "exported-copy").severity == "note"


@pytest.mark.parametrize(("modules", "findings"), [(2, 2), (4, 1)])
def test_many_exporters_of_one_wheel_are_one_finding(site, modules, findings):
    for number in range(modules):
        exporter(site, "p", module=f"_m{number}")
    assert [f.rule for f in audit(site.wheels()).findings].count("exported-copy") == findings


def test_programs_and_neighbours_are_not_asked_to_hide(site):
    site.program("p/tool", SOURCE + "int main() {}", "-rdynamic", *static_llvm("support"))
    exporter(site, "other")
    assert site.execute(site / "p/tool").returncode == 0
    assert not verdicts(audit([site.wheel("p")], neighbours=[site.wheel("other")]))


@pytest.mark.parametrize(("is_exporter", "severity"), [(True, "warning"), (False, "note")])
def test_an_unknown_mode_matters_if_a_copy_is_exported(site, is_exporter, severity):
    site.library("p/libx.so", SOURCE * is_exporter, *static_llvm("support"))
    mode = "int(open('/proc/sys/kernel/pid_max').read()) * 0"
    site.package("p", f"import ctypes\nctypes.CDLL(__path__[0] + '/libx.so', {mode})")
    assert site.python("import p").returncode == 0
    assert only(audit(site.wheels()), "unknown-load-mode").severity == severity


def test_advice_tells_a_victim_from_an_interposer(site):
    borrows = "namespace llvm { void *errs(); } static void *stream = llvm::errs();"
    site.library("p/libcore.so", SOURCE, *static_llvm("support"))
    site.module("p/_m.so", borrows, needs=["p/libcore.so"])
    for is_global, advice in (False, "link p/libcore.so with"), (True, "keep p/libcore.so out"):
        site.importing("p", is_global=is_global)
        assert site.python("import p").returncode == 0
        assert only(audit(site.wheels()), "exported-copy").fix.startswith(advice)
