"""A small project with no LLVM, which builds in about a second."""

import os
import sys

from tests.kit import Site, run, succeed, tool

CONFIG = """
[project]
name = "demo"
version = "1"

[tool.packaging-tool.build]
include-dirs = ["include"]
pgo.train = ["python", "-c", "import demo; demo._a.count()"]

[tool.packaging-tool.build.targets]
util = { kind = "static-library", sources = ["native/util.c"] }
base = { kind = "shared-library", path = "demo/lib/libbase.so", sources = ["native/base.cc"], deps = ["util"] }
a = { kind = "extension", module = "demo._a", sources = ["native/a*.cc"], deps = ["base"] }
pass = { kind = "registration", sources = ["native/pass.cc"], deps = ["base"], host = "auto" }
"""  # noqa: E501
SOURCES = {
    "include/base.h": "void add(); int count();",
    "native/util.c": "int increment(void) { return 1; }",
    "native/base.cc": """#include "base.h"
        extern "C" int increment();
        static int total;
        void add() { total += increment(); }
        int count() { return total; }""",
    "native/pass.cc": '#include "base.h"\nstatic int done = (add(), 0);',
    "native/a.cc": """#include <Python.h>
        int count();
        static PyMethodDef methods[] = {
            {"count", [](PyObject *, PyObject *) { return PyLong_FromLong(count()); }, METH_NOARGS},
            {}};
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_a", nullptr, -1, methods};
        PyMODINIT_FUNC PyInit__a() { return PyModule_Create(&definition); }""",
    "src/demo/__init__.py": "from . import _a",
}
COUNT = "import demo; print(demo._a.count())"


def small_project(root, config=CONFIG):
    project = Site(root)
    for name, text in (SOURCES | {"pyproject.toml": config}).items():
        project.write(name, text)
    return project


def build(project, *arguments, status=0, **environment):
    result = tool("build", project.root, *arguments, env=os.environ | environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def built_site(project):
    (path,) = project.root.glob("build/packaging-tool/*/site")
    return Site(path)


def backend(project, hook):
    code = f"from setuptools import build_meta; build_meta.{hook}('dist')"
    return run(sys.executable, "-c", code, cwd=project.root)


def install_editable(project):
    """Returns a function that runs Python code in that installation."""
    result = backend(project, "build_editable")
    assert result.returncode == 0, result.stderr
    target = project.root.with_name("editable")
    (wheel,) = project.root.glob("dist/*editable*.whl")
    succeed(sys.executable, "-m", "pip", "install", "--target", target, wheel)

    def python(code, **environment):
        code = f"import site; site.addsitedir({str(target)!r}); {code}"
        return run(sys.executable, "-B", "-c", code, env=os.environ | environment)

    return python
