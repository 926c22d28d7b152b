import shutil
import venv
import zipfile

import pytest

from packaging_tool import Import, Load, audit
from packaging_tool.base import limits
from tests.kit import PYTHON_TAG, TAG, Site, check, only, pack, predicted_bindings, run, verdicts

CRASH = {("mixed-copies", "error")}


def members(site, package, prefix=""):
    return {f"{prefix}{package}/{p.name}": p.read_bytes() for p in (site / package).iterdir()}


def test_the_fixture_really_crashes_in_one_order(mixing):
    assert mixing.python("import left, right").returncode < 0
    assert mixing.python("import right, left").returncode == 0


def test_platlib_stored_and_zip64_members(mixing, tmp_path):
    files = members(mixing, "left", "left-1.data/platlib/")
    left = pack(tmp_path / f"left-1-{TAG}.whl", files, zipfile.ZIP_STORED)
    right = tmp_path / f"right-1-{TAG}.whl"
    with zipfile.ZipFile(right, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in members(mixing, "right").items():
            with wheel.open(name, "w", force_zip64=True) as member:
                member.write(data)
    finding = only(audit([left, right]), "mixed-copies")
    assert finding.files == ("left/_a.so", "right/_b.so")
    assert finding.load_order == ("import left", "import right")


@pytest.mark.parametrize(
    ("left", "right", "meet"),
    [
        ("cp311-cp311-manylinux_2_28_x86_64", "cp311-cp311-manylinux2014_x86_64", True),
        ("cp39-abi3-manylinux_2_28_x86_64", "cp312-cp312-linux_x86_64", True),
        ("py3-none-manylinux_2_28_x86_64", "cp310-abi3-manylinux_2_17_x86_64", True),
        ("cp311-cp311-linux_x86_64", "cp312-cp312-linux_x86_64", False),
        ("cp313-cp313t-linux_x86_64", "cp313-cp313-linux_x86_64", False),
        ("cp312-abi3-linux_x86_64", "cp311-cp311-linux_x86_64", False),
        ("cp311-cp311-musllinux_1_2_x86_64", "cp311-cp311-manylinux_2_28_x86_64", False),
        ("cp311-cp311-linux_aarch64", "cp311-cp311-linux_x86_64", False),
    ],
)
def test_only_wheels_that_install_together_meet(mixing, tmp_path, left, right, meet):
    wheels = [
        pack(tmp_path / f"{name}-1-{tag}.whl", members(mixing, name))
        for name, tag in (("left", left), ("right", right))
    ]
    assert (("mixed-copies", "error") in verdicts(audit(wheels))) == meet


def test_builds_of_one_distribution_are_audited_apart(mixing, tmp_path):
    old = pack(tmp_path / f"pkg-1-{TAG}.whl", members(mixing, "left"))
    new = pack(tmp_path / f"pkg-2-{TAG}.whl", members(mixing, "right"))
    assert verdicts(audit([old, new])) == set()


@pytest.mark.parametrize("clashes_here", [False, True])
def test_a_wheel_with_modules_for_several_pythons(site, mixing, tmp_path, clashes_here):
    modules = [site.module("_b.so").read_bytes(), (mixing / "right/_b.so").read_bytes()]
    files = {
        f"right/_b.cpython-{PYTHON_TAG[2:]}-x86_64-linux-gnu.so": modules[clashes_here],
        "right/_b.cpython-38-x86_64-linux-gnu.so": modules[not clashes_here],
        "right/__init__.py": b"from . import _b",
    }
    wheels = [
        pack(tmp_path / f"left-1-{TAG}.whl", members(mixing, "left")),
        pack(tmp_path / "right-1-py3-none-any.whl", files),
    ]
    crashes = site.install(*wheels).python("import left, right").returncode < 0
    assert audit(wheels).fails() == crashes == clashes_here


def test_a_folder_of_wheels_means_the_wheels(mixing_wheels):
    assert verdicts(audit([mixing_wheels[0].parent])) == CRASH


@pytest.mark.parametrize("below", ["", f"build/lib.linux-{PYTHON_TAG}", "src"])
def test_a_tree_with_symbolic_links(mixing, tmp_path, below):
    tree = tmp_path / "tree"
    shutil.copytree(mixing.root, tree / below)
    (tree / "loop").symlink_to(".")
    (tree / "broken").symlink_to("absent")
    (tree / "circle").symlink_to("circle")
    (tree / "alias.so").symlink_to(tree / below / "left/_a.so")
    report = audit([tree])
    assert (verdicts(report), report.checked[0].elf_files) == (CRASH, 2)


def test_a_folder_that_is_a_package(aborting):
    assert only(audit([aborting / "pkg"]), "registered-twice").load_order == ("import pkg",)


def test_loose_files_are_named_as_typed(mixing):
    left, right = str(mixing / "left/_a.so"), str(mixing / "right/_b.so")
    assert verdicts(audit([left, right])) == set()
    report = audit([left, right], sequence=[Load(left, "global"), Load(right)])
    assert only(report, "mixed-copies").files == (left, right)


def test_elf_is_known_by_its_magic(site):
    site.library("pkg/data.bin", "int f() { return 1; }")
    site.module("pkg/_a.so", "int f(); int x = f();", needs=["pkg/data.bin"])
    real = site.real_bindings("import pkg._a")
    assert predicted_bindings(site.wheel("pkg")) == real == {("pkg/_a.so", "_Z1fv", "pkg/data.bin")}


def test_a_long_unmapped_tail_changes_nothing(mixing, tmp_path):
    files = members(mixing, "left")
    files["left/_a.so"] += bytes(40 << 20)
    wheels = [pack(tmp_path / f"left-1-{TAG}.whl", files), mixing.wheel("right")]
    assert verdicts(audit(wheels)) == CRASH


def test_a_stated_sequence_replaces_the_inferred_ones(mixing_wheels):
    assert not audit(mixing_wheels, sequence=[Import("right"), Import("left")]).fails()
    result = check(*mixing_wheels, "--import", "absent")
    assert (result.returncode, "no module absent" in result.stderr) == (2, True)


def test_neighbours_share_the_process_but_are_not_judged(mixing, mixing_wheels, aborting_wheel):
    left, right = mixing_wheels
    assert verdicts(audit([right], neighbours=[left])) == CRASH
    report = audit([right], neighbours=[aborting_wheel])
    assert verdicts(report) == set()


def test_a_wheel_replaces_its_installed_version(site, mixing_wheels):
    report = audit([mixing_wheels[1]], neighbours=[site.install(*mixing_wheels).root])
    assert only(report, "mixed-copies").files == ("left/_a.so", "right/_b.so")


@pytest.mark.parametrize("headers", [limits.WHEEL_HEADERS, limits.WHEEL_HEADERS + 1])
def test_headers_are_opened_or_said_not_to_be(site, tmp_path, headers):
    files = {f"pkg/include/{number}.h": b"int x;" for number in range(headers - 1)}
    files["pkg/include/odd.h"] = site.library("odd.so").read_bytes()
    report = audit([pack(tmp_path / f"pkg-1-{TAG}.whl", files)])
    is_reported = any("headers" in finding.message for finding in report.findings)
    assert is_reported == (headers > limits.WHEEL_HEADERS) == (not report.checked[0].elf_files)


@pytest.mark.parametrize("given", ["venv", "venv/bin/python"])
def test_an_environment_or_its_interpreter_means_its_packages(mixing_wheels, tmp_path, given):
    venv.create(tmp_path / "venv", symlinks=True)
    Site(next(tmp_path.glob("venv/lib/python*/site-packages"))).install(*mixing_wheels)
    assert run(tmp_path / "venv/bin/python", "-Bc", "import left, right").returncode
    assert only(audit([tmp_path / given]), "mixed-copies").severity == "error"


def test_a_large_member_is_read_like_a_small_one(site):
    source = "char padding[70 << 20] = {1}; void absent(); void (*kept)() = absent;"
    site.module("p/_m.so", source)
    site.importing("p")
    assert "undefined symbol" in site.python("import p").stderr
    assert verdicts(audit(site.wheels())) == {("undefined-symbol", "error")}
