"""Abseil flags, gflags, protobuf descriptors and MLIR passes, from Debian's own libraries."""

import re
from pathlib import Path

import pytest

from packaging_tool import audit
from packaging_tool.base import limits
from tests.kit import GLOBAL, llvm_config, llvm_headers, only, static_llvm, succeed, verdicts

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
