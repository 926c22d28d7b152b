"""The command behaves under `run` as it does alone, and the record of it is whole."""

import os
import shutil
import signal
import subprocess
import sys

from tests.commands.run.recording import explained
from tests.kit import SCRIPTS, run, tool

FORKING = """
import ctypes, os
for child in range(8):
    if not os.fork():
        for number in range(100):
            ctypes.CDLL(f"./lib{child}_{number}.so")
        os._exit(0)
for child in range(8):
    os.wait()
"""


def test_forked_children_keep_their_own_records(site):
    library = site.link("lib.so", [site.object("")], "-shared")
    for child in range(8):
        for number in range(100):
            shutil.copy(library, site / f"lib{child}_{number}.so")
    _, errors, data = explained(site, sys.executable, "-c", FORKING)
    counts = sorted(process["files"] for process in data["processes"])
    assert not errors
    assert [count - counts[0] for count in counts[1:]] == [100] * 8


def test_a_script_may_use_descriptor_three(site):
    python = f"{sys.executable} -c 'import ctypes'"
    explained(site, "bash", "-c", f"exec 3>own; echo mine >&3; {python}; exec true")
    assert (site / "own").read_text() == "mine\n"


def test_a_script_without_an_interpreter_line_runs(site):
    site.write("script", "echo ran").chmod(0o755)
    assert tool("run", "--", site / "script").stdout == "ran\n"


def test_the_status_survives_an_ignored_sigchld():
    ignoring = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # noqa: E731
    assert (
        run(
            SCRIPTS / "packaging-tool", "run", "--", "sh", "-c", "exit 7", preexec_fn=ignoring
        ).returncode
        == 7
    )


def test_a_signal_to_the_group_arrives_once():
    code = """
import signal, time
seen = []
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
print(len(seen))
"""
    command = [SCRIPTS / "packaging-tool", "run", "--", sys.executable, "-c", code]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as child:
        assert child.stdout.readline() == "ready\n"
        os.killpg(child.pid, signal.SIGTERM)
        assert child.stdout.read() == "1\n"


def test_a_failed_load_is_an_error_only_if_the_process_ends_of_it(site):
    site.library("libgone.so")
    site.module("m.so", needs=["libgone.so"])
    (site / "libgone.so").unlink()
    _, (error,), data = explained(site, sys.executable, "-c", "import m")
    assert (error["rule"], data["processes"][0]["is_certain"]) == ("missing-dependency", True)
    result, errors, _ = explained(
        site, sys.executable, "-c", "try: import m\nexcept ImportError: pass"
    )
    assert (result.returncode, errors) == (0, [])


def test_a_file_that_binds_to_itself_is_not_blamed(site):
    source = 'int table[4]; extern "C" void on_import() { table[0]++; }'
    site.module("a.so", source)
    site.module("b.so", source.replace("[4]", "[400]"), "-Wl,-Bsymbolic")
    code = "import sys; sys.setdlopenflags(258); import a, b"
    result, errors, _ = explained(site, sys.executable, "-c", code)
    assert (result.returncode, errors) == (0, [])


REUSES_DESCRIPTORS = """
import os
os.closerange(3, 1024)
files = [open(f"own-{number}", "w") for number in range(3)]
import ctypes
ctypes.CDLL("./liblate.so")
"""


def test_a_child_that_reuses_low_descriptors_gets_no_log_and_is_still_recorded(site):
    site.library("liblate.so", "void absent(); void (*kept)() = absent;")
    site.write("child.py", REUSES_DESCRIPTORS)
    parent = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, 'child.py']))"
    _, _, data = explained(site, sys.executable, "-c", parent)
    assert [path.read_text() for path in site.root.glob("own-*")] == ["", "", ""]
    assert "undefined-symbol" in [finding["rule"] for finding in data["findings"]]


def test_a_child_with_an_environment_of_its_own_is_reported(site):
    parent = "import subprocess; subprocess.call(['/bin/true'], env={})"
    _, _, data = explained(site, sys.executable, "-c", parent)
    (finding,) = [one for one in data["findings"] if one["rule"] == "incomplete-analysis"]
    assert "true" in finding["message"]
