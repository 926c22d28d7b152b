"""Real CMake and Meson trees: what linked a copy in, and where a registration belongs."""

import json
import os
import shlex
import sysconfig

import pytest

from tests.kit import SCRIPTS, Site, check_json, llvm_config, succeed, tool

ENVIRONMENT = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
LLVM = " ".join([*llvm_config("--libfiles", "core"), "-lz", "-lzstd"])
CMAKE = f"""cmake_minimum_required(VERSION 3.24)
project(toy CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(framework SHARED framework.cc)
add_library(helpers STATIC helpers.cc)
target_link_libraries(helpers PRIVATE {LLVM})
add_library(m MODULE m.cc)
set_target_properties(m PROPERTIES PREFIX _)
target_include_directories(m PRIVATE {sysconfig.get_path("include")})
target_link_libraries(m PRIVATE helpers framework)
add_executable(toy-test test.cc)
target_link_libraries(toy-test PRIVATE helpers framework)
add_library(pass KIND pass.cc)
"""
MESON = f"""project('toy', 'cpp')
helpers = static_library('helpers', 'helpers.cc')
shared_library('core', 'core.cc', link_with: helpers, link_args: {shlex.split(LLVM)})
"""
SOURCES = {
    "framework.cc": 'extern "C" { int count; void add() { count++; } }',
    "helpers.cc": 'extern "C" void *LLVMContextCreate(); void *context() { return LLVMContextCreate(); }',  # noqa: E501
    "pass.cc": 'extern "C" void add(); void *context(); static int x = (context(), add(), 0);',
    "test.cc": 'extern "C" void add(); void *context(); int main() { context(); add(); }',
    "core.cc": "void *context(); void *core() { return context(); }",
    "m.cc": """#include <Python.h>
        extern "C" int count; void *context();
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_m", 0, -1};
        PyMODINIT_FUNC PyInit__m() {
          context(); printf("%d", count); return PyModule_Create(&definition);
        }""",
}


def cmake_tree(tmp_path, generator="Ninja", kind="OBJECT"):
    project = Site(tmp_path / "my project")
    query = {"build/.cmake/api/v1/query/codemodel-v2": ""}
    for name, text in (SOURCES | query | {"CMakeLists.txt": CMAKE.replace("KIND", kind)}).items():
        project.write(name, text)
    succeed("cmake", "-G", generator, "-B", "build", cwd=project.root, env=ENVIRONMENT)
    succeed("cmake", "--build", project / "build", env=ENVIRONMENT)
    return project


def origins(*arguments):
    findings = check_json(*arguments)["findings"]
    return json.dumps([one["origins"] for one in findings if one["rule"] == "exported-copy"])


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_stripped_copy_is_traced_to_its_line(tmp_path, site, generator):
    project = cmake_tree(tmp_path, generator)
    site.package("pkg")
    succeed("strip", project / "build/_m.so", "-o", site / "pkg/_m.abi3.so")
    found = origins(site.wheel("pkg"), "--build-dir", project / "build")
    assert all(part in found for part in ("helpers", "libLLVMCore.a", "CMakeLists.txt:6")), found


def test_a_meson_tree(tmp_path):
    project = Site(tmp_path / "my project")
    for name, text in (SOURCES | {"meson.build": MESON}).items():
        project.write(name, text)
    succeed("meson", "setup", "build", cwd=project.root, env=ENVIRONMENT)
    succeed("ninja", "-C", project / "build", env=ENVIRONMENT)
    found = origins(project / "build")
    assert all(part in found for part in ("helpers", "libLLVMCore.a")), found


@pytest.mark.parametrize("kind", ["OBJECT", "STATIC"])
def test_the_line_for_the_chosen_host_works(tmp_path, kind):
    project = cmake_tree(tmp_path, kind=kind)
    result = tool("choose-host", project / "build", "--registration=pass", "--format=json")
    choice = json.loads(result.stdout)
    assert {one["file"]: one["eligible"] for one in choice["candidates"]} == {
        "_m.so": True,
        "libframework.so": False,
    }
    with (project / "CMakeLists.txt").open("a") as file:
        file.write(choice["line"])
    succeed("cmake", "--build", project / "build", env=ENVIRONMENT)
    assert Site(project / "build").python("import _m").stdout == "1"
    succeed(project / "build/toy-test")
    mistyped = tool("choose-host", project / "build", "--registration=pas")
    assert (mistyped.returncode, "'pass'" in mistyped.stderr) == (2, True)


def test_the_line_works_where_the_host_links_the_target_already(tmp_path):
    project = cmake_tree(tmp_path, kind="STATIC")

    def extend(text):
        with (project / "CMakeLists.txt").open("a") as file:
            file.write(text + "\n")
        succeed("cmake", "--build", project / "build", env=ENVIRONMENT)
        return Site(project / "build").python("import _m").stdout

    assert extend("target_link_libraries(m PRIVATE pass)") == "0"
    result = tool("choose-host", project / "build", "--registration=pass", "--format=json")
    assert extend(json.loads(result.stdout)["line"]) == "1"
