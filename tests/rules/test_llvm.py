import re
import shutil

import pytest

from packaging_tool import Import, Load, audit
from tests.kit import GLOBAL, OPTION, USES_OPTIONS, llvm_headers, only, static_llvm, verdicts

IMPORTS = "from . import _a, _b\n"
ABORT = ("registered-twice", "error")


def aborted_on(result):
    match = re.search(r"Option '(.*)' registered more than once", result.stderr)
    assert bool(match) == bool(result.returncode), result.stderr
    return match and match[1]


def pair(site, init, component="core", a=(), b=(), more="", version=19):
    for name, flags in (("a", a), ("b", b)):
        source = OPTION % f"option-{name}" + more
        site.module(f"pkg/_{name}.so", source, *flags, *static_llvm(component, version))
    site.package("pkg", init)
    return audit([site.wheel("pkg")])


def test_two_global_copies_abort_on_the_predicted_option(aborting, aborting_wheel):
    report = audit([aborting_wheel])
    finding = only(report, "registered-twice")
    assert finding.names[0] == aborted_on(aborting.python("import pkg"))
    assert not {"option-a", "option-b"} & set(finding.names)
    assert (finding.files, finding.load_order) == (("pkg/_a.so", "pkg/_b.so"), ("import pkg",))
    assert "pkg/__init__.py:2" in finding.evidence["pkg/_a.so"]
    assert "link pkg/_b.so with the version script" in finding.fix
    assert [copy.version.split(".")[0] for copy in report.copies] == ["19", "19"]


def test_local_copies_only_warn_of_their_exports(site, aborting):
    site.copy_from(aborting).package("pkg", IMPORTS)
    assert not aborted_on(site.python("import pkg"))
    assert verdicts(audit([site.wheel("pkg")])) == {("exported-copy", "warning")}


@pytest.mark.parametrize(
    ("second", "aborts"),
    [(["-Wl,-Bsymbolic"], False), (["-s", "-fuse-ld=lld"], True), (["-fno-plt", "-O0"], True)],
)
def test_link_options_of_the_second_copy(site, second, aborts):
    report = pair(site, GLOBAL + IMPORTS, b=second)
    option = aborted_on(site.python("import pkg"))
    assert bool(option) == aborts == (ABORT in verdicts(report))
    assert not aborts or option in only(report, "registered-twice").names


def test_hidden_stripped_copies_are_found_and_are_only_a_note(site):
    flags = [site.script("{global: PyInit_*; local: *;};"), "-s", "-Wl,--gc-sections"]
    report = pair(site, GLOBAL + IMPORTS, a=flags, b=flags)
    assert not aborted_on(site.python("import pkg"))
    assert [(copy.file, copy.exported) for copy in report.copies] == [
        ("pkg/_a.so", 0),
        ("pkg/_b.so", 0),
    ]
    assert verdicts(report) == set()
    assert only(report, "duplicate-copy").severity == "note"


def test_an_exported_c_api_is_no_exported_copy(site):
    site.library("pkg/libapi.so", "", site.script("{global: LLVM*; local: *;};"), *static_llvm())
    report = audit([site.wheel("pkg")])
    assert report.copies[0].exported > 100
    assert verdicts(report) == set()


def test_one_copy_that_wins_whole_mixes_without_an_abort(site):
    report = pair(site, GLOBAL + IMPORTS, "support", more=USES_OPTIONS)
    assert not aborted_on(site.python("import pkg"))
    assert verdicts(report) == {("mixed-copies", "warning"), ("exported-copy", "warning")}


@pytest.mark.skipif(not shutil.which("llvm-config-14"), reason="later LLVMs hide the table")
@pytest.mark.parametrize(("uses", "expected"), [(USES_OPTIONS, "help-list"), ("", None)])
def test_built_in_options_collide_only_if_both_copies_create_them(site, uses, expected):
    flags = ["-Wl,-Bsymbolic-functions"]
    report = pair(site, GLOBAL + IMPORTS, "support", b=flags, more=uses, version=14)
    option = aborted_on(site.python("import pkg"))
    assert (option, ABORT in verdicts(report)) == (expected, bool(expected))
    assert not option or option in only(report, "registered-twice").names


@pytest.fixture(scope="module")
def shared_llvm(new_site):
    site = new_site()
    site.library("pkg/libcore.so", OPTION % "core-option", *static_llvm())
    return site


def plugins(site, shared_llvm, sources, *flags, compiler="g++"):
    site.copy_from(shared_llvm).package("pkg")
    for name, source in zip("ab", sources, strict=True):
        options = {"needs": ["pkg/libcore.so"], "compiler": compiler}
        site.module(f"pkg/_{name}.so", source, *llvm_headers(), *flags, **options)
    return audit([site.wheel("pkg")]), aborted_on(site.python("import pkg._a, pkg._b"))


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", ["-O0"]), ("g++", ["-O2", "-s"]), ("g++", ["-Os", "-fvisibility=hidden", "-s"]),
     ("g++", ["-fno-plt"]), ("clang++", ["-O0"]), ("clang++", ["-O2", "-s", "-fuse-ld=lld"])],
)  # fmt: skip
def test_two_plugins_with_one_option_over_a_shared_copy(site, shared_llvm, compiler, flags):
    report, option = plugins(site, shared_llvm, [OPTION % "fold"] * 2, *flags, compiler=compiler)
    assert only(report, "registered-twice").names == (option,) == ("fold",)
    assert [copy.file for copy in report.copies] == ["pkg/libcore.so"]


@pytest.mark.parametrize(
    ("declaration", "name", "flags"),
    [
        ("", '"fold"', ["-O2"]),
        ('extern const char name[]; const char name[] = "fold";', "name", ["-O2"]),
        ('const char *name = "fold";', "llvm::StringRef(name, 4)", ["-O2"]),
        ("", '"fold"', ["-O0"]),
    ],
)
def test_one_name_among_the_many_of_a_large_library(site, declaration, name, flags):
    """Only the initialisers that mention another file's names are disassembled."""
    many = "".join(f'static llvm::cl::opt<bool> o{n}("option-{n}");' for n in range(1500))
    many = site.object(OPTION % "first" + many, "-O0", *llvm_headers())
    source = OPTION % "last" + f"{declaration} static llvm::cl::opt<bool> one({name});"
    site.library("pkg/libcore.so", source, *flags, *static_llvm(), extra=[many])
    site.module("pkg/_a.so", OPTION % "fold", *llvm_headers(), needs=["pkg/libcore.so"])
    site.package("pkg")
    finding = only(audit([site.wheel("pkg")]), "registered-twice")
    assert finding.names == (aborted_on(site.python("import pkg._a")),) == ("fold",)


def test_plugins_with_their_own_options_are_fine(site, shared_llvm):
    report, option = plugins(site, shared_llvm, [OPTION % "fold", OPTION % "fold-more"])
    assert (option, report.fails()) == (None, False)


def test_an_inline_option_registers_once(site, shared_llvm):
    report, option = plugins(site, shared_llvm, [(OPTION % "fold").replace("static", "inline")] * 2)
    assert (option, report.fails()) == (None, False)


def test_a_program_aborts_with_its_library_in_its_own_process(site, shared_llvm):
    site.copy_from(shared_llvm)
    site.program("pkg/tool", "int main() {}", *static_llvm(), needs=["pkg/libcore.so"])
    finding = only(audit([site.wheel("pkg")]), "registered-twice")
    assert aborted_on(site.execute(site / "pkg/tool")) in finding.names
    assert finding.load_order == ("run pkg/tool",)


def test_a_library_that_nothing_loads_only_warns(site, aborting, shared_llvm):
    site.copy_from(aborting).copy_from(shared_llvm)
    (site / "pkg/_b.so").unlink()
    site.package("pkg", GLOBAL + "from . import _a\n")
    wheel = site.wheel("pkg")
    assert only(audit([wheel]), "registered-twice").severity == "warning"
    assert aborted_on(site.python("import ctypes, pkg; ctypes.CDLL('pkg/libcore.so')"))
    assert audit([wheel], sequence=[Load("pkg/_a.so", "global"), Load("pkg/libcore.so")]).fails()


def test_a_similar_message_is_no_copy(site):
    site.module("pkg/_a.so", 'const char *message = "handler registered more than once!";')
    assert audit([site.wheel("pkg")]).copies == ()


def test_the_headline_counts_the_other_names_and_the_evidence_gives_the_route(aborting_wheel):
    finding = only(audit([aborting_wheel]), "registered-twice")
    others = f"like {len(finding.names) - 1} others"
    assert finding.message.endswith(f"option '{finding.names[0]}' is registered twice, {others}")
    assert "addArgument() binds to pkg/_a.so" in finding.evidence["pkg/_b.so"]


def test_one_copy_is_no_duplicate(shared_llvm):
    assert "duplicate-copy" not in {one.rule for one in audit([shared_llvm.root]).findings}


@pytest.mark.parametrize("mine", "ab")
def test_the_option_is_renamed_in_the_users_own_file(site, shared_llvm, mine):
    site.copy_from(shared_llvm)
    for package in "ab":
        site.module(f"{package}/_m.so", OPTION % "fold", *llvm_headers(), needs=["pkg/libcore.so"])
    assert aborted_on(site.python("import a._m, b._m")) == "fold"
    wheels = {package: site.wheel(package) for package in ("a", "b", "pkg")}
    finding = only(audit([wheels.pop(mine)], neighbours=wheels.values()), "registered-twice")
    assert finding.fix.endswith(f"rename it in {mine}/_m.so")


def test_a_third_file_with_the_option_is_named_too(site, shared_llvm):
    site.copy_from(shared_llvm)
    for name in "abc":
        site.module(f"pkg/_{name}.so", OPTION % "fold", *llvm_headers(), needs=["pkg/libcore.so"])
    assert aborted_on(site.python("import pkg._b, pkg._c")) == "fold"
    files = only(audit([site.wheel("pkg")]), "registered-twice").files
    assert {"pkg/_a.so", "pkg/_b.so", "pkg/_c.so"} <= set(files)


def test_an_option_object_that_two_files_share_is_still_constructed_twice(site, shared_llvm):
    site.copy_from(shared_llvm)
    for name in "ab":
        source = (OPTION % "fold").replace("static", "")
        site.module(f"pkg/_{name}.so", source, *llvm_headers(), needs=["pkg/libcore.so"])
    site.package("pkg", GLOBAL + IMPORTS)
    assert aborted_on(site.python("import pkg")) == "fold"
    report = audit([site.wheel("pkg")], sequence=[Import("pkg")])
    assert only(report, "registered-twice").severity == "error"
