"""`packaging-tool run`, on processes that really load, fork and crash."""

import os
import sys

import pytest

from packaging_tool.commands.run import files as real_files
from packaging_tool.commands.run.command import run_logged
from packaging_tool.commands.run.explaining import simulator_for
from packaging_tool.commands.run.log import read_logs
from packaging_tool.commands.run.resolving import resolve
from packaging_tool.model.scenarios.recorded import recorded
from tests.commands.run.recording import explained
from tests.kit import succeed, tool

TABLE = "int table[4] = {%d}; int %s(void) { return table[0]; }"


def test_an_abort_is_explained(aborting):
    result, (error,), _ = explained(aborting, sys.executable, "-c", "import pkg")
    assert (result.returncode, "registered more than once" in result.stderr) == (1, True)
    assert error["rule"] == "registered-twice"
    assert [os.path.basename(name) for name in error["files"]] == ["_a.so", "_b.so"]


def test_a_crash_in_a_child_is_explained_and_its_safe_order_works(mixing, mixing_wheels, site):
    site.install(*mixing_wheels)
    line = f"{sys.executable} -c 'import left, right'; true"
    _, (error,), data = explained(site, "sh", "-c", line)
    assert (error["rule"], len(data["processes"])) == ("mixed-copies", 2)
    assert site.python("; ".join(error["safe_order"])).returncode == 0


def test_the_commands_streams_and_status_are_its_own():
    result = tool("run", "--", "sh", "-c", "cat; exit 7", input="text")
    assert (result.returncode, result.stdout) == (7, "text")


def test_a_crash_without_a_clash_blames_nobody():
    result = tool("run", "--", sys.executable, "-c", "import os; os.abort()")
    assert (result.returncode, "no symbol clash explains" in result.stderr.lower()) == (134, True)


def test_a_command_that_leaves_no_record_is_no_pass(site):
    result = tool("run", "--", site.program("static", "int main() {}", "-static"))
    assert (result.returncode, "left no record" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "loads",
    [
        "CDLL('./liba.so', 0x100); CDLL('./libb.so'); CDLL('./libc2.so', 8)",
        "CDLL('./liba.so'); CDLL('./libb.so'); CDLL('./liba.so', 0x100); CDLL('./libc2.so')",
        "dlclose(dlopen('./libu.so', 0x102)); CDLL('./libb.so', 0x100); CDLL('./libc2.so')",
    ],
    ids=["deepbind", "promotion", "dlclose"],
)
def test_modelled_bindings_are_those_of_the_same_run(site, tmp_path, monkeypatch, loads):
    for number, name in enumerate(("a", "b", "c2", "u")):
        site.library(f"lib{name}.so", TABLE % (number, f"in_{name}"), compiler="gcc")
    code = f"from ctypes import CDLL; from _ctypes import dlopen, dlclose; {loads}"
    monkeypatch.chdir(site.root)
    (folder := tmp_path / "logs").mkdir()
    command = [sys.executable, "-c", code]
    finished = run_logged(command, folder)
    files = real_files.Files(finished.watch.folders, command)
    recording, _ = resolve(read_logs(folder)[0], files)
    scenarios = recorded(simulator_for(files), recording)
    modelled = {
        (file.file_name, name, provider.file_name)
        for file in scenarios.loaded
        for provider, names in scenarios.loading(file)[0]
        .process.objects[file]
        .bindings.foreign.items()
        for name in names
        if (site / file.file_name).exists() and (site / provider.file_name).exists()
    }
    real_files.forget()
    assert modelled == site.real_bindings(code) != set()


def test_logs_are_removed(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    succeed("env", f"TMPDIR={scratch}", tool("--help").args[0], "run", "--", "true")
    assert list(scratch.iterdir()) == []
