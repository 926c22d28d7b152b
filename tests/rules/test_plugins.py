"""Pass plugins, judged and then loaded into the real `opt`."""

import pytest

from tests.kit import OPTION, check_json, llvm_config, llvm_headers, run, static_llvm

OPT = f"{llvm_config('--bindir')[0]}/opt"
ENTRY = """
struct Info { unsigned version; const char *name, *release; void (*registering)(void *); };
extern "C" Info llvmGetPassPluginInfo() { return {1, "toy", "1", [](void *) {}}; }
"""


@pytest.mark.parametrize(
    ("option", "brings_llvm", "advice"),
    [
        ("toy", False, ""),
        ("toy", True, "against no LLVM at all"),
        ("disable-output", False, "rename"),
    ],
)
def test_a_plugin_in_opt(site, option, brings_llvm, advice):
    flags = static_llvm() if brings_llvm else llvm_headers()
    plugin = site.library("libToy.so", OPTION % option + ENTRY, *flags)
    real = run(OPT, f"-load-pass-plugin={plugin}", "-passes=verify", "-S", input="")
    report = check_json(plugin, "--program", OPT, "--load", f"{plugin}:global")
    errors = [one for one in report["findings"] if one["severity"] == "error"]
    assert ("registered more than once" in real.stderr) == bool(advice) == bool(errors)
    assert all(advice in one["fix"] for one in errors)


def test_a_plugin_linked_against_nothing_loads(site):
    def judged(*flags):
        plugin = site.library("libToy.so", OPTION % "toy" + ENTRY, *flags)
        real = run(OPT, f"-load-pass-plugin={plugin}", "-passes=verify", "-S", input="")
        findings = check_json(plugin, "--with", OPT)["findings"]
        return real.returncode, [one["fix"] for one in findings if one["severity"] == "error"]

    status, (fix,) = judged(*static_llvm())
    assert (status != 0, "against no LLVM at all" in fix) == (True, True)
    assert judged(*llvm_headers()) == (0, [])


@pytest.mark.parametrize(("option", "aborts"), [("split-input-file", True), ("toy", False)])
def test_an_option_that_the_program_registers_in_main(site, option, aborts):
    program = OPT.replace("/opt", "/mlir-opt")
    entry = ENTRY.replace("llvmGet", "mlirGet")
    plugin = site.library("libToy.so", OPTION % option + entry, *llvm_headers())
    real = run(program, f"--load-pass-plugin={plugin}", input="")
    assert ("registered more than once" in real.stderr) == aborts
    findings = check_json(plugin, "--program", program)["findings"]
    loud = [one["names"] for one in findings if one["severity"] != "note"]
    assert loud == ([[option]] if aborts else [])
