"""Editable installs, build types, builds with nothing to do, and sdists."""

import json
import tarfile
import zipfile

import pytest

from tests.commands.build.projects import (
    CONFIG,
    COUNT,
    SOURCES,
    backend,
    build,
    built_site,
    install_editable,
    small_project,
)
from tests.kit import Site, succeed


@pytest.fixture
def project(tmp_path):
    return small_project(tmp_path / "the project's")


def increment_by(project, number):
    project.write("native/util.c", f"int increment(void) {{ return {number}; }}")


def test_an_editable_install_follows_the_sources_and_the_last_build(project):
    python = install_editable(project)
    assert python(COUNT).stdout == "1\n"
    project.write("src/demo/new.py", "print('new')")
    assert python("import demo.new").stdout == "new\n"
    beside = (
        "import ctypes, demo; ctypes.CDLL(demo.__file__.replace('__init__.py', 'lib/libbase.so'))"
    )
    assert python(beside).returncode == 0

    increment_by(project, 2)
    assert python(COUNT).stdout == "1\n"
    build(project, "--build-type=debug")
    assert python(COUNT).stdout == "2\n"
    increment_by(project, 3)
    assert python(COUNT, PACKAGING_TOOL_REBUILD="1").stdout == "3\n"
    increment_by(project, "nonsense")
    assert "nonsense" in python(COUNT, PACKAGING_TOOL_REBUILD="1").stderr
    assert not list((project / "src").rglob("*.so"))


def test_a_removed_target_reaches_no_wheel(project):
    extra = 'old = { kind = "shared-library", path = "demo/libold.so" }'
    for config in CONFIG + extra, CONFIG:
        project.write("pyproject.toml", config)
        assert backend(project, "build_wheel").returncode == 0
        with zipfile.ZipFile(next(project.root.glob("dist/*.whl"))) as wheel:
            assert ("demo/libold.so" in wheel.namelist()) == (extra in config)


def test_each_build_type_has_its_tree_and_clangd_sees_the_last(project):
    project.write("pyproject.toml", CONFIG.replace("pgo.", "strip = true\npgo."))
    expected = {"debug": "-O0 -g", "relwithdebinfo": "-O2 -g -DNDEBUG", "release": "-O2 -DNDEBUG"}
    for name, flags in expected.items():
        build(project, "--build-type", name)
        entry, *_ = json.loads((project / "build/compile_commands.json").read_text())
        assert [w for w in entry["arguments"] if w[:2] in ("-O", "-g", "-D")] == flags.split()
    assert build(project, "--build-type=debug").stdout.startswith("Nothing to do")

    (tree,) = project.root.glob("build/packaging-tool/*-debug")
    assert ".debug_info" not in succeed("readelf", "-SW", tree / "site/demo/lib/libbase.so")
    assert ".debug_info" in succeed("readelf", "-SW", tree / "debug/demo/lib/libbase.so.debug")
    assert Site(tree / "site").python(COUNT).stdout == "1\n"


def test_ndebug_is_as_llvm_was_built(project):
    config = CONFIG.replace("pgo.", 'llvm-config = "llvm-config-19"\npgo.')
    project.write("pyproject.toml", config.replace('util.c"]', 'util.c"], llvm = ["support"]'))
    has_assertions = succeed("llvm-config-19", "--assertion-mode").strip() == "ON"
    test = "ifdef" if has_assertions else "ifndef"
    project.write("native/util.c", f"#{test} NDEBUG\n#error\n#endif\n{SOURCES['native/util.c']}")
    build(project, "--build-type=debug")


def test_only_a_build_with_nothing_to_do_skips_its_audit(project):
    build(project)
    again = build(project)
    assert (again.stdout.count("\n"), again.stderr) == (1, "")
    project.write("src/demo/__init__.py", "from . import _a, _absent")
    for _ in range(2):
        assert "_absent" in build(project).stdout
    project.write("src/demo/__init__.py", "from . import _a")
    build(project)
    (built_site(project) / "demo/__init__.py").unlink()
    assert "host:" in build(project).stdout
    assert built_site(project).python(COUNT).stdout == "1\n"


def test_a_module_that_cannot_load_is_the_first_error(project):
    source = (project / "native/a.cc").read_text()
    project.write("native/a.cc", source + "extern int forgotten; int *kept = &forgotten;")
    output = build(project, status=1).stdout
    assert "undefined symbol forgotten" in output
    assert "no safe host" not in output


def test_an_sdist_holds_what_the_compiler_reads(project, tmp_path):
    project.write("tables/values.txt", "7")
    source = '#define TABLE "../tables/values.txt"\n'
    source += "int increment(void) { return\n#include TABLE\n; }"
    project.write("native/util.c", source)
    assert backend(project, "build_sdist").returncode == 0
    with tarfile.open(project / "dist/demo-1.tar.gz") as sdist:
        sdist.extractall(tmp_path, filter="data")
    unpacked = Site(tmp_path / "demo-1")
    build(unpacked)
    assert built_site(unpacked).python(COUNT).stdout == "7\n"

    project.write("../outside.txt", "8")
    project.write("native/util.c", source.replace("tables/values", "../outside"))
    assert "../outside.txt is outside the project" in backend(project, "build_sdist").stderr
