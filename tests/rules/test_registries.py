"""Abseil flags, gflags, protobuf descriptors and MLIR passes, from Debian's own libraries."""

import re
from pathlib import Path

import pytest

from packaging_tool import audit
from packaging_tool.base import limits
from tests.kit import GLOBAL, llvm_config, llvm_headers, only, run, static_llvm, succeed, verdicts

ABSEIL = '#include <iostream>\n#include "absl/flags/flag.h"\nABSL_FLAG(int, %s, 1, "help");'
GFLAGS = '#include <gflags/gflags.h>\nDEFINE_int32(%s, 1, "help");'
PASS = """
#include "mlir/Pass/Pass.h"
namespace {
struct Fold : mlir::PassWrapper<Fold, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Fold)
  llvm::StringRef getArgument() const override { return "%s"; }
  void runOnOperation() override {}
};
}
static mlir::PassRegistration<Fold> registration;
"""
READER = """
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
extern "C" bool knows(const char *name) {
  return mlir::succeeded(mlir::parsePassPipeline(name, llvm::nulls()));
}
"""


def archive(name):
    return Path(succeed("g++", f"-print-file-name={name}").strip())


def static_mlir():
    folder = llvm_config("--libdir")[0]
    archives = [f"{folder}/libMLIR{name}.a" for name in ("Pass", "IR", "Support")]
    return [*archives, *static_llvm("support")]


def assert_verdict(site, name, message):
    site.package("pkg")
    real, report = site.python("import pkg._a, pkg._b"), audit([site.root])
    if name:
        assert real.returncode
        assert message in real.stderr
        assert name in real.stderr
        assert only(report, "registered-twice").names == (name,)
    assert (real.returncode != 0) == bool(name) == report.fails()


@pytest.fixture(scope="module")
def shared_mlir(new_site):
    site = new_site()
    site.library("pkg/libcore.so", PASS % "core-pass" + READER, *static_mlir())
    return site


def generated(site, name):
    proto = site.write(f"../proto/{name}.proto", f'syntax = "proto3"; message {name.title()} {{}}')
    succeed("protoc", f"-I{proto.parent}", f"--cpp_out={proto.parent}", proto)
    header = proto.with_suffix(".pb.h").read_text()
    return proto.with_suffix(".pb.cc").read_text().replace(f'#include "{name}.pb.h"', header)


@pytest.mark.parametrize("second", ["graph", "other"])
@pytest.mark.parametrize(
    ("archives", "source", "suffix", "message"),
    [
        ("libabsl_*.a", lambda site, name: ABSEIL % name, "", "Flag 'graph'|flag 'graph'"),
        ("libgflags.a", lambda site, name: GFLAGS % name, "", "flag 'graph'"),
        ("libprotobuf.a", generated, ".proto", "already exists in database: graph.proto"),
    ],
    ids=["abseil", "gflags", "protobuf"],
)
def test_one_name_from_two_libraries(site, archives, source, suffix, message, second):
    for library, name in (("liba.so", "graph"), ("libb.so", second)):
        hidden = site.script("{global: unused; local: *;};")
        site.library(library, source(site, name), "-s", hidden)
    # Not all of Debian's archives are position-independent, so a program holds the registry.
    static = sorted(archive("libgflags.a").parent.glob(archives))
    libraries = ["-Wl,--no-as-needed,-rpath,$ORIGIN", site / "liba.so", site / "libb.so"]
    site.program("main", "int main() {}", *libraries, "-Wl,-(", *static, "-Wl,-)", "-lz")
    real, report = site.execute(site / "main"), audit([site.root])
    assert bool(re.search(message, real.stderr)) == (second == "graph") == report.fails()
    assert not report.fails() or only(report, "registered-twice").names == (f"graph{suffix}",)


def test_two_modules_over_the_machines_protobuf(site):
    for module in ("_a", "_b"):
        site.module(f"pkg/{module}.so", generated(site, "graph"), "-s", "-lprotobuf")
    assert_verdict(site, "graph.proto", "File already exists in database")


def test_a_descriptor_table_that_both_files_share_is_added_once(site):
    for module in ("_a", "_b"):
        site.module(f"pkg/{module}.so", generated(site, "graph"), "-s", "-lprotobuf")
    site.package("pkg", GLOBAL + "from . import _a, _b")
    assert site.python("import pkg").returncode == 0
    assert not audit([site.root]).fails()


@pytest.mark.parametrize(
    ("second", "compiler"), [("fold", "g++"), ("fold", "clang++"), ("other", "g++")]
)
def test_mlir_passes(site, shared_mlir, second, compiler):
    site.copy_from(shared_mlir)
    for module, name in (("_a", "fold"), ("_b", second)):
        options = {"needs": ["pkg/libcore.so"], "compiler": compiler}
        site.module(f"pkg/{module}.so", PASS % name, "-s", *llvm_headers(), **options)
    assert_verdict(site, "fold" * (second == "fold"), "creates a different pass")


@pytest.mark.parametrize("reads_its_own", [False, True])
def test_a_pass_in_a_hidden_copy_that_nothing_reads(site, reads_its_own):
    flags = ["-s", site.script("{global: PyInit_*; knows; local: *;};"), *static_mlir()]
    site.module("pkg/_user.so", READER, *flags)
    extra = [site.object(READER, *llvm_headers())] * reads_its_own
    site.module("pkg/_passes.so", PASS % "fold", *flags, extra=extra)
    site.package("pkg", "from . import _passes, _user")
    reader = "_passes" if reads_its_own else "_user"
    ask = f"import ctypes, pkg; print(ctypes.CDLL('pkg/{reader}.so').knows(b'any(fold)') & 1)"
    assert site.python(ask).stdout.strip() == str(int(reads_its_own))
    report = audit([site.wheel("pkg")])
    assert verdicts(report) == (set() if reads_its_own else {("split-registry", "warning")})
    assert reads_its_own or only(report, "split-registry").names == ("fold",)


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_required_pass_that_only_a_pipeline_names(site, tmp_path, is_kept):
    succeed("ar", "rc", tmp_path / "libFold.a", site.object(PASS % "fold", *llvm_headers()))
    passes = [tmp_path / "libFold.a"]
    if is_kept:  # by doing as the advice says
        passes = ["-Wl,--whole-archive", *passes, "-Wl,--no-whole-archive"]
    source = READER + 'extern "C" bool optimise() { return knows("any(fold)"); }'
    site.module("pkg/_a.so", source, *passes, *static_mlir())
    site.package("pkg", "from . import _a")
    real = site.python("import ctypes; print(ctypes.CDLL('pkg/_a.so').optimise() & 1)")
    report = audit([site.wheel("pkg")], require=["fold"])
    assert bool(int(real.stdout)) == is_kept == (not report.fails())
    assert is_kept or "--whole-archive" in only(report, "missing-registration").fix


def test_a_copy_that_is_too_large_to_search_is_reported(site, monkeypatch):
    flags = ["-s", site.script("{global: PyInit_*; knows; local: *;};"), *static_mlir()]
    site.module("left/_user.so", READER, *flags)
    site.module("right/_passes.so", PASS % "fold", *flags)
    assert verdicts(audit(site.wheels())) == {("split-registry", "warning")}
    monkeypatch.setattr(limits, "WHOLE_COMPILER_BYTES", 0)
    report = audit(site.wheels())
    assert verdicts(report) == set()
    assert "right/_passes.so" in only(report, "incomplete-analysis").files


@pytest.mark.parametrize(("depth", "severity"), [(3, "error"), (12, "note")])
def test_a_flag_below_many_calls_is_found_or_reported(site, depth, severity):
    source = """#include <gflags/gflags.h>
        static int value, usual;
        static void f0() { new gflags::FlagRegisterer("deep", "", __FILE__, &value, &usual); }"""
    source += "".join(f"static void f{n + 1}() {{ f{n}(); }}" for n in range(depth))
    for module in ("_a", "_b"):
        site.module(
            f"pkg/{module}.so", f"{source} static int x = (f{depth}(), 0);", "-O0", "-lgflags"
        )
    site.package("pkg", "from . import _a, _b")
    assert "flag 'deep'" in site.python("import pkg").stderr
    rule = "registered-twice" if severity == "error" else "incomplete-analysis"
    assert only(audit([site.root]), rule).severity == severity


HIDES = "{global: PyInit_*; knows; optimise; mlirGetPassPluginInfo; local: *;};"
ASKS = 'extern "C" bool optimise() { return knows("any(fold)"); }'


def finds_the_pass(site, reader, code="import pkg"):
    asked = f"import ctypes; {code}; print(ctypes.CDLL('pkg/{reader}.so').knows(b'any(fold)') & 1)"
    return site.python(asked).stdout == "1\n"


@pytest.mark.parametrize("asks", [ASKS, ""], ids=["named by a pipeline", "named by the user"])
def test_a_required_pass_in_another_copy_than_is_read(site, asks):
    flags = ["-s", site.script(HIDES), *static_mlir()]
    site.module("pkg/_user.so", READER + asks, *flags)
    site.module("pkg/_passes.so", PASS % "fold", *flags)
    site.importing("pkg", "_passes, _user")
    assert not finds_the_pass(site, "_user")
    finding = only(audit(site.wheels(), require=["fold"]), "missing-registration")
    assert (finding.severity, finding.files) == ("error", ("pkg/_passes.so", "pkg/_user.so"))
    site.module("pkg/_user.so", READER + asks, *flags, extra=[registration(site)])
    assert finds_the_pass(site, "_user")
    assert not verdicts(audit(site.wheels(), require=["fold"]))


def registration(site):
    return site.object(PASS % "fold", *llvm_headers())


@pytest.mark.parametrize("is_imported", [True, False])
def test_a_required_pass_over_a_shared_copy(site, shared_mlir, is_imported):
    site.copy_from(shared_mlir)
    options = {"needs": ["pkg/libcore.so"]}
    site.module("pkg/_user.so", READER + ASKS, *llvm_headers(), **options)
    site.module("pkg/_passes.so", extra=[registration(site)], **options)
    site.importing("pkg", "_user, _passes" if is_imported else "_user")
    assert finds_the_pass(site, "_user") == is_imported
    report = audit([site.wheel("pkg")], require=["fold"])
    assert report.fails() != is_imported
    assert is_imported or "only in pkg/_passes.so" in only(report, "missing-registration").message


def test_a_required_pass_that_is_registered_on_demand(site):
    later = PASS.replace("static mlir::PassRegistration<Fold> registration;", "")
    later += 'extern "C" void on_import() { mlir::PassRegistration<Fold>(); }'
    site.module("pkg/_a.so", later % "fold" + READER + ASKS, *static_mlir())
    site.importing("pkg", "_a")
    assert finds_the_pass(site, "_a")
    assert not audit(site.wheels(), require=["fold"]).fails()


def test_a_copy_that_reads_nothing_is_not_where_a_pass_belongs(site):
    flags = ["-s", site.script(HIDES), *static_mlir()]
    for name in "fold", "other":
        site.module(f"pkg/_{name}.so", PASS % name, *flags)
    assert site.python("import pkg._fold, pkg._other").returncode == 0
    assert not verdicts(audit(site.wheels()))


def test_a_plugin_with_a_hidden_mlir_is_an_error(site):
    entry = """struct Info { unsigned version; const char *name, *release; void (*registering)(); };
    extern "C" Info mlirGetPassPluginInfo() { return {1, "toy", "1", [] {}}; }"""
    program = f"{llvm_config('--bindir')[0]}/mlir-opt"
    for flags, works in (static_mlir(), False), (llvm_headers(), True):
        plugin = site.library("libToy.so", PASS % "fold" + entry, site.script(HIDES), *flags)
        words = [f"--load-pass-plugin={plugin}", "--pass-pipeline=builtin.module(fold)"]
        assert (run(program, *words, input="").returncode == 0) == works
        assert (("split-registry", "error") in verdicts(audit([plugin]))) != works


@pytest.mark.parametrize("borrows", [True, False])
def test_a_hidden_mlir_beside_the_c_api_of_another(site, borrows):
    api = f"{llvm_config('--libdir')[0]}/libMLIRCAPIIR.a"
    parts = ["Parser", "AsmParser", "BytecodeReader", "BytecodeWriter", "BytecodeOpInterface"]
    more = [api.replace("CAPIIR", part) for part in parts]
    exported = site.script("{ global: mlir*; local: *; };")
    site.library(
        "pkg/libapi.so", "", "-Wl,-u,mlirContextCreate", exported, api, *more, *static_mlir()
    )
    source = '#include "mlir/IR/MLIRContext.h"\nstatic mlir::MLIRContext own;'
    source += (
        'extern "C" void *mlirContextCreate(); static void *x = mlirContextCreate();' * borrows
    )
    site.module("pkg/_m.so", source, site.script(HIDES), *static_mlir(), needs=["pkg/libapi.so"])
    assert bool(site.real_bindings("import pkg._m")) == borrows
    assert verdicts(audit(site.wheels())) == ({("split-registry", "warning")} if borrows else set())


def test_one_pass_type_may_register_twice(site, shared_mlir):
    site.copy_from(shared_mlir)
    source = PASS.replace("namespace {", "namespace toy {").replace("<Fold> reg", "<toy::Fold> reg")
    source = source.replace("MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Fold)", "")
    for module in "_a", "_b":
        flags = ["-fvisibility=hidden", *llvm_headers()]
        site.module(f"pkg/{module}.so", source % "fold", *flags, needs=["pkg/libcore.so"])
    assert_verdict(site, "", "")


def test_a_message_is_not_called_a_file(site):
    for module in "a", "b":
        proto = site.write(f"../proto/{module}.proto", 'syntax = "proto3"; message Same {}')
        succeed("protoc", f"-I{proto.parent}", f"--cpp_out={proto.parent}", proto)
        header = proto.with_suffix(".pb.h").read_text()
        source = (
            proto.with_suffix(".pb.cc").read_text().replace(f'#include "{module}.pb.h"', header)
        )
        site.module(f"pkg/_{module}.so", source, site.script(HIDES), "-lprotobuf")
    assert site.python("import pkg._a, pkg._b").returncode
    message = only(audit([site.root]), "registered-twice").message
    assert message.endswith("the name 'Same' is registered twice")
