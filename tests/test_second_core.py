"""A forked child reads code for the rules. Run apart, since a process with threads never forks."""

import json
import os
import sys

import pytest

from packaging_tool.judging import WORTH_A_PROCESS
from tests.kit import OPTION, ROOT, check_json, llvm_config, llvm_headers, run, static_llvm

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
PRELUDE = "import os, time\nfrom packaging_tool.forking import in_a_child\n"


def python(code):
    result = run(sys.executable, "-c", PRELUDE + code, cwd=ROOT, timeout=30)
    assert not result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("second", ["same", "other"])
def test_the_child_finds_what_one_core_would(site, tmp_path, second):
    whole = ["-Wl,--whole-archive", llvm_config("--libfiles", "support")[0]]
    padding = f"char padding[{WORTH_A_PROCESS}] = {{1}};"
    site.library(
        "pkg/libcore.so", padding, *whole, "-Wl,--no-whole-archive", *static_llvm("support")
    )
    for module, name in (("a", "same"), ("b", second)):
        site.module(f"pkg/_{module}.so", OPTION % name, *llvm_headers(), needs=["pkg/libcore.so"])
    site.package("pkg", "from . import _a, _b")

    def audited(**options):
        report = check_json(site.root, "--trace", tmp_path / "trace.json", **options)
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return report, {event["name"] for event in events} & {"disassemble", "wait-for-child"}

    one_core = {min(os.sched_getaffinity(0))}
    report, spans = audited()
    assert spans == {"wait-for-child"}
    assert audited(preexec_fn=lambda: os.sched_setaffinity(0, one_core)) == (
        report,
        {"disassemble"},
    )
    is_found = any(one["rule"] == "registered-twice" for one in report["findings"])
    assert is_found == bool(site.python("import pkg").returncode) == (second == "same")


@pytest.mark.parametrize("failure", ["1 / 0", "os.abort()"])
def test_a_child_that_fails_gives_no_result(failure):
    assert python(f"with in_a_child(lambda: {failure}) as result: print(result())") == ["None"]


def test_a_child_does_not_outlive_its_use():
    code = """
with in_a_child(lambda: time.sleep(600)):
    children = f"/proc/self/task/{os.getpid()}/children"
    print(len(open(children).read().split()))
print(len(open(children).read().split()))
"""
    assert python(code) == ["1", "0"]
