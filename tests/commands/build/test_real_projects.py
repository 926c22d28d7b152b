"""TableGen, bindings, MLIR's C API, abi3 and BOLT. What is built is imported."""

import json
import re
import sys
import zipfile

import pytest

from tests.commands.build.projects import CONFIG, COUNT, build, built_site, small_project
from tests.kit import Site, run, succeed

HEAD = '[project]\nname = "my-toy"\nversion = "1"\n[tool.packaging-tool.build]\n'
LLVM = 'llvm-config = "llvm-config-19"\n'
TARGETS = "[tool.packaging-tool.build.targets]\n"
MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_m", 0, -1};
void *mlirContextCreate(void);
PyMODINIT_FUNC PyInit__m(void) { return mlirContextCreate() ? PyModule_Create(&definition) : 0; }
"""


def project_of(tmp_path, config, files):
    project = Site(tmp_path / "a project")
    for name, text in ({"pyproject.toml": config, "toy/__init__.py": ""} | files).items():
        project.write(name, text)
    return project


def test_editing_an_included_table_rebuilds_only_its_users(tmp_path):
    config = f"""{HEAD}{LLVM}{TARGETS}
        tables = {{ kind = "tablegen", sources = ["td/All.td"], outputs = {{ "gen/P.inc" = ["-gen-pass-doc"], "S.inc" = ["-gen-searchable-tables"] }} }}
        names = {{ kind = "shared-library", path = "toy/libn.so", sources = ["uses.c", "other.c"], deps = ["tables"] }}
    """  # noqa: E501
    table = """include "mlir/Pass/PassBase.td"
        include "llvm/TableGen/SearchableTable.td"
        class Colour;
        def Colours : GenericEnum { let FilterClass = "Colour"; }
        include "Inner.td"
    """
    uses = '#define GET_Colours_DECL\n#include "S.inc"\nint green(void) { return Green; }'
    files = {"td/All.td": table, "td/Inner.td": "def Green : Colour;", "uses.c": uses}
    project = project_of(tmp_path, config, files | {"other.c": "int other;"})
    green = "import ctypes; print(ctypes.CDLL('toy/libn.so').green())"
    build(project)
    assert built_site(project).python(green).stdout == "0\n"
    assert build(project).stderr == ""
    project.write("td/Inner.td", "def Blue : Colour; def Green : Colour;")
    assert re.findall(r"compile (\S+)", build(project).stderr) == ["uses.c"]
    assert built_site(project).python(green).stdout == "1\n"
    database = json.loads((built_site(project).root.parent / "compile_commands.json").read_text())
    assert len(database) == 2
    succeed(*database[0]["arguments"], cwd=database[0]["directory"])


@pytest.mark.parametrize(
    ("bindings", "macro"), [("nanobind", "NB_MODULE"), ("pybind11", "PYBIND11_MODULE")]
)
def test_bindings_and_pkg_config(tmp_path, bindings, macro):
    config = f"""{HEAD}strip = true\ncxxflags = ["-O0"]\n{TARGETS}
        m = {{ kind = "extension", module = "toy._m", sources = ["m.cc"], bindings = "{bindings}", pkg-config = ["zlib"] }}
    """  # noqa: E501
    source = f"""#include <{bindings}/{bindings}.h>
        #include <zlib.h>
        {macro}(_m, m) {{ m.def("version", zlibVersion); }}"""
    project = project_of(tmp_path, config, {"m.cc": source})
    build(project)
    site = built_site(project)
    version = succeed("pkg-config", "--modversion", "zlib")
    assert site.python("import toy._m; print(toy._m.version())").stdout == version
    (module,) = site.root.glob("toy/_m.*.so")
    assert ".symtab" not in succeed("readelf", "-S", module)
    assert (b"my_toy\0" in module.read_bytes()) == (bindings == "nanobind")


def test_a_missing_binding_library_names_the_line_to_add(tmp_path):
    target = (
        'm = { kind = "extension", module = "toy._m", sources = ["m.c"], bindings = "nanobind" }'
    )
    project = project_of(tmp_path, HEAD + TARGETS + target, {"m.c": ""})
    without = "import sys; sys.modules['nanobind'] = None; from packaging_tool.cli import main"
    result = run(sys.executable, "-c", f"{without}; sys.exit(main.main())", "build", project.root)
    assert result.returncode == 2
    assert 'requires = [..., "nanobind"]' in result.stderr


@pytest.mark.parametrize(
    ("link", "exports"), [("static", '["mlir*"]'), ("static", "[]"), ("shared", '["mlir*"]')]
)
def test_mlirs_c_api_is_exported_to_its_dependents(tmp_path, link, exports):
    config = f"""{HEAD}{LLVM}llvm-link = "{link}"\n{TARGETS}
        capi = {{ kind = "shared-library", path = "toy/libCAPI.so", sources = ["capi.c"], mlir = ["CAPIIR"], exports = {exports} }}
        m = {{ kind = "extension", module = "toy._m", sources = ["m.c"], deps = ["capi"] }}
    """  # noqa: E501
    project = project_of(tmp_path, config, {"capi.c": "int nothing;", "m.c": MODULE})
    build(project)
    site = built_site(project)
    assert site.python("import toy._m").returncode == 0
    library = site / "toy/libCAPI.so"
    assert ("libLLVM" in succeed("readelf", "-d", library)) == (link == "shared")
    assert "_ZN4mlir" not in succeed("nm", "-D", "--defined-only", library)


def test_an_abi3_wheel_is_compiled_and_named_for_it(tmp_path, site):
    limited = '[tool.distutils.bdist_wheel]\npy-limited-api = "cp311"\n'
    project = small_project(tmp_path / "project", CONFIG + limited)
    guard = "#if Py_LIMITED_API != 0x030B0000\n#error not limited\n#endif\n"
    project.write("native/a.cc", guard + (project / "native/a.cc").read_text())
    succeed(sys.executable, "-m", "build", "--no-isolation", "--wheel", project.root)
    (wheel,) = project.root.glob("dist/*-cp311-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "demo/_a.abi3.so" in archive.namelist()
    assert site.install(wheel).python(COUNT).stdout == "1\n"


def is_bolted(project):
    return ".bolt." in succeed("readelf", "-SW", built_site(project) / "demo/lib/libbase.so")


@pytest.mark.parametrize(("options", "setting"), [([], "strip = true\n"), (["--pgo"], "")])
def test_bolt_rewrites_and_a_plain_build_undoes_it(tmp_path, options, setting):
    project = small_project(tmp_path / "project", CONFIG.replace("pgo.", f"{setting}pgo."))
    build(project, "--bolt", *options)
    assert is_bolted(project)
    assert built_site(project).python(COUNT).stdout == "1\n"
    sections = succeed("readelf", "-S", built_site(project) / "demo/lib/libbase.so")
    assert (".symtab" in sections) == (not setting)
    build(project)
    assert not is_bolted(project)


def test_a_failed_bolt_leaves_the_last_build(tmp_path):
    project = small_project(
        tmp_path / "project", CONFIG.replace("import demo; demo._a.count()", "0")
    )
    build(project)
    library = built_site(project) / "demo/lib/libbase.so"
    before = library.read_bytes()
    assert "absent was not found" in build(project, "--bolt", status=2, LLVM_BOLT="absent").stderr
    for option in ("--bolt", "--pgo"):
        assert "wrote no profile" in build(project, option, status=2).stderr
        assert library.read_bytes() == before
