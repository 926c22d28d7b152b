"""Modules that hand each other LLVM's objects through a registry."""

import pytest

from packaging_tool import audit
from tests.commands.build.projects import build, built_site
from tests.kit import OPTION, only, static_llvm, verdicts

CONFIG = """
[tool.packaging-tool.build]
llvm-config = "llvm-config-19"
fail-on = "warning"
cxxflags = ["-O0"]
[tool.packaging-tool.build.targets]
registry = { kind = "shared-library", path = "pkg/libregistry.so", sources = ["registry.cc"] }
pass = { kind = "registration", sources = ["pass.cc"], deps = ["registry"], llvm = ["core"] }
user = { kind = "static-library", sources = ["user.cc"], deps = ["registry"], llvm = ["core"] }
a = { kind = "extension", module = "pkg._a", sources = ["a.c"], deps = ["user"] }
b = { kind = "extension", module = "pkg._b", sources = ["b.c"], deps = ["user"] }
"""
INTERFACE = """
namespace llvm { class Function; template <typename, typename...> class AnalysisManager; }
using Manager = llvm::AnalysisManager<llvm::Function>;
using Pass = long (*)(llvm::Function &, Manager &);
bool add(Pass);
long run(llvm::Function &, Manager &);
"""
HEADERS = "".join(
    f'#include "llvm/IR/{name}.h"\n'
    for name in ("Dominators", "Instructions", "Module", "PassInstrumentation", "PassManager")
)
REGISTRY = """
static Pass pass;
bool add(Pass given) { return pass = given; }
long run(llvm::Function &function, Manager &manager) { return pass(function, manager); }
"""
PASS = """
static bool added = add([](llvm::Function &function, Manager &manager) -> long {
  return manager.getResult<llvm::DominatorTreeAnalysis>(function).root_size();
});
"""
# `any_cast` compares the address of a template's static member, here and in LLVM's own code.
USER = """
using namespace llvm;
extern "C" long use() {
  LLVMContext context;
  Module module("m", context);
  auto *type = FunctionType::get(Type::getVoidTy(context), false);
  auto *function = Function::Create(type, Function::ExternalLinkage, "f", module);
  ReturnInst::Create(context, BasicBlock::Create(context, "", function));
  long recognised = 0;
  PassInstrumentationCallbacks callbacks;
  callbacks.registerBeforeAnalysisCallback(
      [&](StringRef, Any unit) { recognised += any_cast<const Function *>(&unit) != nullptr; });
  Manager manager;
  manager.registerPass([&] { return PassInstrumentationAnalysis(&callbacks); });
  manager.registerPass([] { return DominatorTreeAnalysis(); });
  long roots = run(*function, manager);
  return 10 * roots + recognised;
}
"""
MODULE = """
#include <Python.h>
long use(void);
static PyObject *go(PyObject *self, PyObject *none) { return PyLong_FromLong(use()); }
static PyMethodDef methods[] = {{"go", go, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", 0, -1, methods};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&definition); }
"""
GO = "print(pkg._a.go(), pkg._b.go())"


def write(project, config):
    project.write("pyproject.toml", config)
    project.package("src/pkg", "from . import _a, _b")
    for name in "ab":
        project.write(f"{name}.c", MODULE.replace("NAME", f"_{name}"))
    return project


@pytest.fixture(scope="module")
def project(new_site):
    project = write(new_site(), CONFIG)
    project.write("registry.cc", INTERFACE + REGISTRY)
    project.write("pass.cc", HEADERS + INTERFACE + PASS)
    project.write("user.cc", HEADERS + INTERFACE + USER)
    return project


@pytest.fixture(scope="module")
def wheel(project):
    assert "a: 'registry' links LLVM's core for it" in build(project).stdout
    return built_site(project).wheel("pkg")


def test_the_pass_runs_from_both_modules(wheel, site):
    assert site.install(wheel).python(f"import pkg; {GO}").stdout == "11 11\n"
    assert verdicts(audit([wheel])) == set()


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("other", ["libLLVM-14.so.1", "./libunversioned.so"])
def test_it_runs_beside_another_global_llvm(wheel, site, other, is_first):
    if other.startswith("./"):
        site.library(other, "", *static_llvm(version=14))
    steps = [f"import ctypes; ctypes.CDLL('{other}', ctypes.RTLD_GLOBAL)", "import pkg"]
    code = "; ".join([*(steps if is_first else reversed(steps)), GO])
    assert site.install(wheel).python(code).stdout == "11 11\n"
    assert not [row for row in site.real_bindings(code) if "libunversioned" in row[2]]


def test_separate_copies_are_reported_and_really_crash(project, wheel):
    apart = CONFIG.replace('["registry.cc"]', '["registry.cc"], share-llvm = false')
    project.write("pyproject.toml", apart)
    assert "handed objects of another LLVM" in build(project, status=1).stdout

    project.write("pyproject.toml", apart.replace('["pass.cc"]', '["pass.cc"], host = "a"'))
    build(project, status=1)
    site = built_site(project)
    assert site.python("import pkg; pkg._a.go()").returncode == 0
    assert site.python("import pkg; pkg._b.go()").returncode < 0
    finding = only(audit([site.root]), "split-registry")
    assert "hand its objects to each other through pkg/libregistry.so" in finding.message


def test_plain_values_may_cross_copies(site):
    interface = '#include "llvm/ADT/StringRef.h"\nint length(llvm::StringRef text)'
    hidden = [*static_llvm("support"), "-Wl,--exclude-libs,ALL", "-fvisibility-inlines-hidden"]
    site.library("pkg/libtext.so", interface + "{ return text.size(); }", *hidden)
    for name in "ab":
        source = OPTION % name + interface + '; int used = length("text");'
        site.module(f"pkg/_{name}.so", source, *hidden, needs=["pkg/libtext.so"])
    site.package("pkg", "from . import _a, _b")
    assert site.python("import pkg").returncode == 0
    assert verdicts(audit([site.root])) == set()


SMALL = """
[tool.packaging-tool.build]
llvm-config = "llvm-config-19"
[tool.packaging-tool.build.targets]
base = { kind = "shared-library", path = "pkg/libbase.so", llvm = ["core"] }
a = { kind = "extension", module = "pkg._a", sources = ["a.c", "use.c*"], deps = ["base"] }
b = { kind = "extension", module = "pkg._b", sources = ["b.c", "use.c*"], deps = ["base"] }
"""
C_API = "void *LLVMContextCreate(void); long use(void) { return !!LLVMContextCreate(); }"


@pytest.mark.parametrize(
    ("key", "environment"),
    [
        (", hide-llvm = false", {}),
        ("", {"CFLAGS": "-flto", "LDFLAGS": "-flto"}),
        ("", {"CXX": "clang++", "LDFLAGS": "-fuse-ld=lld"}),
    ],
)
def test_a_dependent_borrows_what_it_uses(site, key, environment):
    write(site, SMALL.replace('["core"]', f'["core"]{key}')).write("use.c", C_API)
    build(site, **environment)
    assert built_site(site).python(f"import pkg; {GO}").stdout == "1 1\n"


def test_an_option_that_two_borrowers_register_is_seen(site):
    write(site, SMALL).write("use.cc", OPTION % "twice" + 'extern "C" long use() { return 1; }')
    assert "option 'twice' is registered twice" in build(site, status=1).stdout
    assert "registered more than once" in built_site(site).python("import pkg").stderr


def test_one_piece_of_advice_mends_every_undefined_symbol(site):
    uses = "void LLVMParseIRInContext(), LLVMWriteBitcodeToFile(), LLVMCreateBinary();"
    uses += "void *kept[] = {LLVMParseIRInContext, LLVMWriteBitcodeToFile, LLVMCreateBinary};"
    write(site, SMALL).write("use.c", C_API + uses)
    assert """add "bitwriter" to `llvm` in target 'a'""" in build(site, status=1).stdout
    site.write("pyproject.toml", SMALL.replace("deps =", 'llvm = ["bitwriter"], deps =', 1))
    build(site)
    assert built_site(site).python(f"import pkg; {GO}").stdout == "1 1\n"
