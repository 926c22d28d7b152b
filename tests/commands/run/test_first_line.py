"""What `run` says of how a process ended is no more than it saw."""

import sys

import pytest

from tests.kit import tool


@pytest.fixture
def broken(site):
    site.module("p/_m.so", "void absent(); void (*kept)() = absent;")
    site.importing("p")
    return site


def report_on(site, *command):
    text = tool("run", "--", *command, cwd=site.root).stderr
    return text[text.index(" (process ") :] if " (process " in text else text


CATCHES = "try:\n    {}\nexcept ImportError:\n    {}\n"


@pytest.mark.parametrize(
    ("package", "script", "cause"),
    [
        ("from . import _m", "import p", "explains it"),
        ("from . import _m", CATCHES.format("import p", "raise SystemExit(1)"), "explains it"),
        (CATCHES.format("from . import _m", "raise OSError"), "import p", "explains it"),
        ("from . import _m", CATCHES.format("import p", "pass") + "1 / 0", "may explain it"),
        (CATCHES.format("from . import _m", "pass"), "import p; 1 / 0", "may explain it"),
    ],
    ids=["plain", "hidden", "reworded", "caught by the script", "caught by the package"],
)
def test_a_failure_that_the_code_may_get_past_is_not_stated_as_the_cause(
    broken, package, script, cause
):
    broken.package("p", package)
    assert f"The first finding {cause}." in report_on(broken, sys.executable, "-B", "-c", script)


def test_a_library_that_was_asked_for_in_vain_may_be_the_cause(site):
    report = report_on(site, sys.executable, "-c", "import ctypes; ctypes.CDLL('libabsent.so.3')")
    assert "The first finding may explain it." in report


def test_a_child_whose_status_is_unknown_is_not_said_to_have_gone_on(broken):
    report = report_on(broken, "sh", "-c", f"{sys.executable} -B -c 'import p'; true")
    assert "; the command went on" in report


def test_a_program_that_starts_without_the_log_is_said_to_be_left_out(site):
    code = "import os, time; time.sleep(1); os.abort()"
    report = report_on(site, "env", "-i", sys.executable, "-c", code)
    assert "wrote no log of its loads" in report
    assert "No symbol clash" not in report


def test_a_program_that_only_overwrites_its_environment_is_whole(site):
    main = """#include <string.h>
    #include <unistd.h>
    int main() { for (char **at = environ; *at; at++) memset(*at, 0, strlen(*at)); sleep(1); }"""
    assert "wrote no log" not in report_on(site, site.program("tool", main))
