import json
import os
import pty
import re
import subprocess
import sys

import pytest

import packaging_tool
from packaging_tool.rules import RULE_NAMES
from tests.kit import GLOBAL, ROOT, SCRIPTS, check, check_json, succeed, tool


def test_the_public_api():
    names = [
        "Copy",
        "Finding",
        "Import",
        "Index",
        "Load",
        "PackagingToolError",
        "Report",
        "Resolution",
        "Severity",
        "audit",
        "resolve",
    ]
    assert [getattr(packaging_tool, name).__name__ for name in packaging_tool.__all__] == names


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_every_rule_is_explained_and_linked_from_the_docs(rule):
    assert tool("explain", rule).stdout.startswith(f"# {rule}\n")
    assert f"pages/{rule}.md" in (ROOT / "docs/reference/rules.md").read_text()


def test_usage_errors():
    for arguments in (
        ["explain", "mixed"],
        [],
        ["frobnicate"],
        ["check"],
        ["check", "x", "--load=x:lazy"],
    ):
        result = tool(*arguments)
        assert (result.returncode, "Traceback" in result.stderr) == (2, False)


def test_a_small_audit_imports_nothing_heavy(mixing_wheels):
    code = "import sys; from packaging_tool.cli.main import main; main(); print(*sys.modules)"
    imported = set(succeed(sys.executable, "-c", code, "check", mixing_wheels[1]).split())
    assert "packaging_tool.auditing" in imported
    heavy = {"lief", "capstone", "setuptools", "rich", "ninja", "pycxxfilt", "elftools.dwarf"}
    assert not imported & {*heavy, "packaging_tool.model.python.interpreter.program"}


def test_the_trace(aborting_wheel, tmp_path):
    check(aborting_wheel, "--trace", "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert {"inflate", "read-symbols", "bind", "rule"} <= {span["name"] for span in spans}
    inflated = sorted(span["args"]["file"] for span in spans if span["name"] == "inflate")
    assert inflated == ["pkg/_a.so", "pkg/_b.so"]
    assert {span["tid"] for span in spans} == {one["tid"] for one in events if one["ph"] == "M"}
    assert all(span["dur"] >= 0 and span["ts"] > 0 for span in spans)


@pytest.mark.parametrize("option", ["--trace", "--output", "--write-baseline"])
@pytest.mark.parametrize("role", ["", "--with="])
def test_an_output_never_replaces_an_input(mixing_wheels, tmp_path, option, role):
    wheel = tmp_path / mixing_wheels[0].name
    wheel.write_bytes(before := mixing_wheels[0].read_bytes())
    (tmp_path / "alias.json").symlink_to(wheel)
    result = check(mixing_wheels[1], f"{role}{wheel}", option, "alias.json")
    assert (result.returncode, wheel.read_bytes()) == (2, before)
    assert "input" in result.stderr


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(mixing_wheels, environment, coloured):
    ours, theirs = pty.openpty()
    subprocess.run([SCRIPTS / "check-dup-symbols", *mixing_wheels], stdout=theirs, env=environment)
    assert (b"\x1b[" in os.read(ours, 1 << 16)) == coloured
    os.close(ours)
    os.close(theirs)


def confirmation(*arguments):
    return check_json(*arguments, "--confirm")["findings"][0]["confirmation"]


def test_confirm_gives_the_real_message(aborting_wheel, aborting, mixing_wheels):
    for path in (aborting_wheel, aborting.root):
        result = confirmation(path)
        assert result["status"] == "confirmed"
        assert re.search("SIGABRT.*registered more than once", result["detail"])
    assert confirmation(*mixing_wheels) == {"status": "confirmed", "detail": "SIGSEGV"}


@pytest.mark.parametrize(
    ("prelude", "status", "detail"),
    [
        ("", "not-reproduced", "load succeeds"),
        ("import absent_dependency\n", "not-runnable", "absent_dependency"),
        ("import time; time.sleep(600)\n", "not-runnable", "no end after 3 s"),
    ],
)
def test_what_confirm_cannot_confirm(site, prelude, status, detail):
    for name, size in (("a", 1), ("b", 2)):
        site.module(f"pkg/_{name}.so", f"int table[{size}]; static int *volatile p = table;")
    site.package("pkg", f"{prelude}{GLOBAL}from . import _a, _b")
    result = confirmation(site.wheel("pkg"), "--python", sys.executable, "--timeout", "3")
    assert (result["status"], detail in result["detail"]) == (status, True)
