import json
import os
import re

import pytest

from tests.commands.build.projects import CONFIG, COUNT, build, built_site, small_project
from tests.kit import succeed


@pytest.fixture
def project(tmp_path):
    return small_project(tmp_path / "a $dir: it's; odd, too")


def compiled(result):
    return sorted(re.findall(r"compile native/(\S+)", result.stderr))


def edit(project, name, old, new):
    text = (project / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def statistics(project):
    return json.loads((project / "build/packaging-tool/statistics.json").read_text())["targets"]


def test_builds_are_incremental_and_counted(project):
    assert compiled(build(project)) == ["a.cc", "base.cc", "pass.cc", "util.c"]
    assert built_site(project).python(COUNT).stdout == "1\n"
    assert build(project).stderr == ""
    edit(project, "native/util.c", "return 1", "return 5")
    assert compiled(build(project)) == ["util.c"]
    assert built_site(project).python(COUNT).stdout == "5\n"
    edit(project, "include/base.h", "void", "/* changed */ void")
    result = build(project, "--stats")
    assert compiled(result) == ["base.cc", "pass.cc"]
    counts = {name: (one["built"], one["up_to_date"]) for name, one in statistics(project).items()}
    assert counts == {"util": (2, 2), "base": (3, 1), "a": (3, 1), "pass": (2, 2)}
    assert re.search(r"^util +2 +2 ", result.stdout, re.MULTILINE)
    assert "was rebuilt" not in result.stdout


def test_a_target_that_always_rebuilds_is_flagged_with_the_reason(project):
    os.utime(project / "native/util.c", (2**33 - 1, 2**33 - 1))
    *_, last = (build(project, "--stats") for _ in range(3))
    assert re.search(r"util was rebuilt in each of the last 3 builds: .*util\.c", last.stdout)


def test_stored_statistics_open_whole_and_damaged_ones_are_kept(project):
    stored = {
        "built": 7,
        "up_to_date": 2,
        "total_seconds": 9.5,
        "last_seconds": 1.5,
        "streak": 0,
        "last_reason": "x",
    }
    text = json.dumps({"version": 1, "targets": {"removed": stored}})
    path = project.write("build/packaging-tool/statistics.json", text[:-5])
    assert "statistics.json" in build(project, status=2).stderr
    assert path.read_text() == text[:-5]
    path.write_text(text)
    build(project)
    assert statistics(project)["removed"] == stored


def test_the_trace_has_a_span_for_each_command(project, tmp_path):
    build(project, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = {(one["name"], one["args"].get("target")) for one in events if one["ph"] == "X"}
    assert {("compile", "pass"), ("compile", "util"), ("link", "a"), ("link", "base")} <= spans


def test_the_environment_is_honoured(project, tmp_path):
    launcher = project.write("../launch", f'#!/bin/sh\necho "$@" >>{tmp_path}/log\nexec "$@"\n')
    launcher.chmod(0o755)
    flags = {"CXXFLAGS": "'-DNOTE=\"a $b\"'", "LDFLAGS": "-Wl,-z,now"}
    build(project, CXX="clang++", CXX_LAUNCHER=str(launcher.resolve()), **flags)
    assert re.search(r'^clang\+\+ .*-DNOTE="a \$b"', (tmp_path / "log").read_text(), re.MULTILINE)
    dynamic = succeed("readelf", "-d", built_site(project) / "demo/lib/libbase.so")
    assert "NOW" in dynamic
    assert "soname: [libbase.so]" in dynamic


def test_a_static_library_in_two_files_is_reported_with_its_chains(project):
    edit(project, "pyproject.toml", '["base"], host = "auto"', '["base", "util"], host = "a"')
    output = build(project).stdout
    assert "static library 'util' is linked into 2 files" in output
    assert "base -> util" in output
    assert "a -> pass -> util" in output


def test_an_error_in_the_audit_fails_the_build_unless_told_not_to(project):
    project.write("pyproject.toml", f'{CONFIG}\n[tool.packaging-tool]\nrequire = ["absent"]')
    assert "missing-registration" in build(project, status=1).stdout
    build(project, "--fail-on", "never")


def test_no_safe_host(project):
    project.write("src/demo/__init__.py", "")
    assert "no safe host" in build(project, status=1).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("include-dirs", "include-dir", "unknown key 'include-dir'; did you mean 'include-dirs'"),
        ('["util"]', '["utl"]', "targets.base.deps: unknown target 'utl'; did you mean 'util'"),
        ('util.c"]', 'util.c"], deps = ["base"]', "dependency cycle: "),
        ('"auto"', '"util"', "targets.pass.host: unknown host"),
        ('["native/util.c"]', '"native/util.c"', "targets.util.sources: must be a list"),
        ("native/util.c", "native/absent.c", "targets.util.sources: 'native/absent.c' matches no"),
        ("demo/lib/", "../", "targets.base.path: must be a relative path"),
        ('module = "demo._a", ', "", "targets.a.module: is required"),
        ('util.c"]', 'util.c"], defines = ["A\\nbuild x: phony"]', "control character"),
        ("pgo.train", 'llvm-config = "llvm-config-3"\npgo.train', None),
        ("[project]", "[project", "invalid TOML"),
    ],
)
def test_a_bad_config_names_its_key(project, old, new, message):
    edit(project, "pyproject.toml", old, new)
    if message is None:
        edit(project, "pyproject.toml", 'util.c"]', 'util.c"], llvm = ["core"]')
    (line,) = build(project, status=2).stderr.splitlines()
    assert (message or "install llvm-3-dev") in line


def test_a_missing_compiler_and_a_compile_error(project):
    assert "install g++" in build(project, status=2, CXX="absent++").stderr
    project.write("native/pass.cc", "not C++")
    assert "build failed: compile native/pass.cc" in build(project, status=2).stderr


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_final_compile_uses_the_profile(tmp_path, compiler):
    project = small_project(tmp_path / "project")
    build(project, "--pgo", CXX=compiler, CXXFLAGS="-fdump-ipa-profile" * (compiler == "g++"))
    site = built_site(project)
    commands = (site.root.parent / "build.ninja").read_text()
    assert "-fprofile-use=" in commands
    assert "-fprofile-generate" not in commands
    if compiler == "g++":
        dumps = site.root.parent.glob("objects/base/*.profile")
        assert any("feedback for function is available" in dump.read_text() for dump in dumps)
    else:
        (merged,) = site.root.parent.glob("profile/*.profdata")
        assert "_Z5countv" in succeed("llvm-profdata", "show", "--all-functions", merged)
    assert site.python(COUNT).stdout == "1\n"


@pytest.mark.parametrize(
    ("code", "message"), [("exit(3)", "failed with status 3"), ("pass", "wrote no profile")]
)
def test_bad_training_is_an_error(project, code, message):
    edit(project, "pyproject.toml", "import demo; demo._a.count()", code)
    assert message in build(project, "--pgo", status=2).stderr
