"""One MLIR in a process, TableGen's Python, plugins, and what `mlir-python` refuses."""

import shutil
import tarfile
import zipfile

import pytest

from tests.commands.build.projects import backend, build, built_site, install_editable
from tests.kit import ROOT, Site, run, succeed

HEAD = """
[project]
name = "p"
version = "1"
[tool.packaging-tool.build]
llvm-config = "llvm-config-19"
fail-on = "warning"
[tool.packaging-tool.build.targets]
"""
MODULE = """
#include <Python.h>
#include "mlir-c/Dialect/Func.h"
static PyObject *call(PyObject *self, PyObject *argument) { BODY }
static PyMethodDef methods[] = {{"call", call, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", 0, -1, methods};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&definition); }
"""
CREATE = "return PyLong_FromVoidPtr(mlirContextCreate().ptr);"
LOAD_FUNC = """MlirContext context = {PyLong_AsVoidPtr(argument)};
mlirDialectHandleLoadDialect(mlirGetDialectHandle__func__(), context);
return PyLong_FromLong(mlirContextGetNumLoadedDialects(context));"""
GENERATED = """ops = { kind = "tablegen", sources = ["mlir/Dialect/Func/IR/FuncOps.td"], python-outputs = { "p/_func_gen.py" = ["-gen-python-op-bindings", "-bind-dialect=func"] } }
"""  # noqa: E501


def project_with(site, targets, **modules):
    site.write("pyproject.toml", HEAD + targets)
    site.package("src/p")
    for name, body in modules.items():
        site.write(f"{name}.cc", MODULE.replace("NAME", name).replace("BODY", body))
    return site


def extension(name, more):
    return (
        f'{name} = {{ kind = "extension", module = "p.{name}", sources = ["{name}.cc"], {more} }}\n'
    )


def test_dependents_share_the_c_api_librarys_mlir(site):
    targets = 'capi = { kind = "shared-library", path = "p/libCAPI.so", mlir = ["CAPIIR"] }\n'
    targets += extension("_core", 'deps = ["capi"]')
    targets += extension("_func", 'deps = ["capi"], mlir = ["CAPIFunc"]')
    targets += extension("_cxx", 'deps = ["capi"], mlir = ["IR"]')
    cxx = (
        "return PyLong_FromLong(((mlir::MLIRContext "
        "*)PyLong_AsVoidPtr(argument))->getLoadedDialects().size());"
    )
    project_with(site, targets, _core=CREATE, _func=LOAD_FUNC, _cxx=cxx)
    site.write("_cxx.cc", '#include "mlir/IR/MLIRContext.h"\n' + (site / "_cxx.cc").read_text())
    assert "_func: 'capi' links MLIR's CAPIFunc for it" in build(site).stdout
    code = "from p import _core, _func, _cxx; c = _core.call(0); print(_func.call(c), _cxx.call(c))"
    assert built_site(site).python(code).stdout == "2 2\n"
    assert "[1/" not in build(site).stderr


def test_the_advice_for_an_undefined_symbol_names_the_library_to_add(site):
    project_with(site, extension("_m", 'mlir = ["CAPIIR"]'), _m=LOAD_FUNC)
    assert """add "CAPIFunc" to `mlir` in target '_m'""" in build(site, status=1).stdout
    project_with(site, extension("_m", 'mlir = ["CAPIIR", "CAPIFunc"]'))
    build(site)
    assert built_site(site).python("import p._m").returncode == 0


def test_generated_python_reaches_the_build_the_wheel_and_an_editable_install(site):
    build(project_with(site, GENERATED))
    assert "class FuncOp" in (built_site(site) / "p/_func_gen.py").read_text()
    assert backend(site, "build_wheel").returncode == 0
    with zipfile.ZipFile(next(site.root.glob("dist/*.whl"))) as wheel:
        assert b"class FuncOp" in wheel.read("p/_func_gen.py")
    found = "import importlib.util as u; print(open(u.find_spec('p._func_gen').origin).read())"
    assert "class FuncOp" in install_editable(site)(found).stdout


def test_generated_python_never_replaces_the_projects_own(site):
    project_with(site, GENERATED).write("src/p/_func_gen.py", "mine = 1")
    assert "remove or rename yours" in build(site, status=2).stderr


def test_a_source_outside_the_project_builds_but_is_refused_for_an_sdist(site):
    project = Site(site / "project")
    site.write("outside.c", "void f(void) {}")
    project_with(
        project, 'lib = { kind = "shared-library", path = "p/libx.so", sources = ["../outside.c"] }'
    )
    assert backend(project, "build_wheel").returncode == 0
    refused = backend(project, "build_sdist")
    assert refused.returncode
    assert "../outside.c is outside the project" in refused.stderr


def test_the_plugin_example_runs_in_mlir_opt(site):
    shutil.copytree(ROOT / "extensions/plugin", site.root, dirs_exist_ok=True)
    build(site)
    plugin = built_site(site) / "CountOps.so"
    options = [f"--load-pass-plugin={plugin}", "--pass-pipeline=builtin.module(count-ops)"]
    assert "counting.ops = 2" in succeed("mlir-opt-19", *options, input="func.func @f() { return }")


def test_a_plugin_is_audited_against_its_program(site):
    project_with(site, 'x = { kind = "plugin", path = "p/X.so", sources = ["x.cc"] }')
    site.write("x.cc", "void nothing() {}")
    assert "must export one of" in build(site, status=2).stderr
    site.write(
        "x.cc", 'extern int absent; extern "C" int mlirGetPassPluginInfo() { return absent; }'
    )
    assert "error[undefined-symbol]" in build(site, status=1).stdout
    real = run("mlir-opt-19", f"--load-pass-plugin={built_site(site) / 'p/X.so'}", input="")
    assert "Failed to load" in real.stderr


BINDINGS = """capi = { kind = "shared-library", path = "p/_mlir_libs/libCAPI.so" }
python = { kind = "mlir-python", package = "p", mlir-source = "llvm/mlir", deps = ["capi"], dialects = ["top"] }
"""  # noqa: E501
DECLARATIONS = """
declare_mlir_python_sources(MLIRPythonSources.Core.Python ADD_TO_PARENT MLIRPythonSources.Core
  SOURCES ir.py  # the API (all of it)
)
declare_mlir_dialect_python_bindings(ADD_TO_PARENT MLIRPythonSources.Dialects
  SOURCES dialects/top.py DIALECT_NAME top)
declare_mlir_dialect_python_bindings(ADD_TO_PARENT MLIRPythonSources.Dialects
  TD_FILE dialects/Ops.td SOURCES dialects/func.py DIALECT_NAME func)
declare_mlir_dialect_python_bindings(ADD_TO_PARENT MLIRPythonSources.Dialects
  SOURCES dialects/unused.py DIALECT_NAME unused)
declare_mlir_python_extension(MLIRPythonExtension.Core MODULE_NAME _mlir
  ADD_TO_PARENT MLIRPythonSources.Core SOURCES Main.cpp Main.h EMBED_CAPI_LINK_LIBS MLIRCAPIFunc)
"""


@pytest.fixture
def bindings(site, monkeypatch):
    """A source of upstream's layout, but small. `ci/bindings` builds the real one."""
    monkeypatch.delenv("MLIR_SOURCE", raising=False)
    main = '#include "mlir-c/Bindings/Python/Interop.h"\n' + MODULE.replace("NAME", "_mlir")
    body = 'mlirContextCreate(); return PyUnicode_FromString(MAKE_MLIR_PYTHON_QUALNAME("ir"));'
    files = {
        "LICENSE.TXT": "the licence",
        "lib/Bindings/Python/Main.cpp": main.replace("BODY", body),
        "python/CMakeLists.txt": DECLARATIONS,
        "python/mlir/ir.py": "from ._mlir_libs._mlir import call",
        "python/mlir/dialects/top.py": "from .func import *",
        "python/mlir/dialects/func.py": "",
        "python/mlir/dialects/unused.py": "",
        "python/mlir/dialects/Ops.td": 'include "mlir/Dialect/Func/IR/FuncOps.td"',
        "../cmake/Modules/LLVMVersion.cmake": "set(LLVM_VERSION_MAJOR 19)",
    }
    for name, text in files.items():
        site.write(f"llvm/mlir/{name}", text)
    return project_with(site, BINDINGS)


def test_bindings_are_built_as_the_source_declares_them(bindings):
    build(bindings)
    built = built_site(bindings)
    assert (
        built.python("import p.dialects.top; from p import ir; print(ir.call(0))").stdout
        == "p.ir\n"
    )
    assert sorted(path.name for path in (built / "p/dialects").iterdir()) == [
        "_func_ops_gen.py",
        "func.py",
        "top.py",
    ]
    assert (built / "p/_mlir_libs/LICENSE.TXT").read_text() == "the licence"
    assert "[1/" not in build(bindings).stderr
    assert backend(bindings, "build_sdist").returncode == 0
    with tarfile.open(bindings / "dist/p-1.tar.gz") as sdist:
        assert {
            "p-1/llvm/mlir/lib/Bindings/Python/Main.cpp",
            "p-1/llvm/mlir/python/CMakeLists.txt",
        } <= set(sdist.getnames())


@pytest.mark.parametrize("line", ["from . import func", "from ..dialects import func as other"])
def test_a_dialect_brings_those_that_it_imports_in_any_way(bindings, line):
    bindings.write("llvm/mlir/python/mlir/dialects/top.py", line)
    build(bindings)
    assert built_site(bindings).python("import p.dialects.top").returncode == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "llvm/cmake/Modules/LLVMVersion.cmake",
            "19",
            "22",
            "is MLIR 22, but llvm-config is of version 19",
        ),
        (
            "llvm/cmake/Modules/LLVMVersion.cmake",
            "19",
            "21",
            "is MLIR 21; bindings are built for 19 and 22",
        ),
        ("pyproject.toml", '"top"', '"tip"', "unknown dialect 'tip'"),
        ("pyproject.toml", '"llvm/mlir"', '"llvm"', "is not llvm-project's mlir/ folder"),
        ("pyproject.toml", 'deps = ["capi"], ', "", "must name one shared library"),
    ],
)
def test_what_bindings_refuse(bindings, file, old, new, message):
    bindings.write(file, (bindings / file).read_text().replace(old, new))
    assert message in build(bindings, status=2).stderr
