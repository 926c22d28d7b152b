"""`--system` follows another root's loader. Each verdict is compared with a load in a chroot."""

import gzip
import shutil

import pytest

from packaging_tool import Index, PackagingToolError, audit
from packaging_tool.base import limits
from tests.kit import MANYLINUX, check, only, verdicts
from tests.roots import SITE, Root, saved_image, tar_of

NEED = "libneeded.so.1"


@pytest.fixture
def root(tmp_path):
    made = Root(tmp_path / "root")
    made.wheel = made.add_package("pkg", NEED)
    return made


def passes(system):
    return not audit(systems=[system]).fails()


@pytest.mark.parametrize(
    ("folder", "cached", "loads"),
    [
        ("usr/lib", None, True),
        ("usr/local/lib", None, False),
        ("usr/local/lib", "/usr/local/lib", True),
        ("opt/lib", "/usr/local/lib", False),
    ],
)
def test_a_library_is_found_by_the_cache_or_in_a_default_folder(root, folder, cached, loads):
    root.add_library(folder, NEED)
    root.write("etc/ld.so.conf", "/usr/local/lib")
    if cached:
        root.ldconfig(cached)
    assert passes(root.root) == root.loads("pkg") == loads


@pytest.mark.parametrize("is_inside", [True, False])
def test_an_absolute_link_stays_in_the_root(root, tmp_path, is_inside):
    root.add_library("opt", NEED)
    target = f"/opt/{NEED}" if is_inside else tmp_path / "elsewhere" / NEED
    (root / f"usr/lib/{NEED}").symlink_to(target)
    assert passes(root.root) == root.loads("pkg") == is_inside


@pytest.mark.parametrize(("listed", "loads"), [(None, True), ("/lib:/usr/lib", False)])
def test_musl_has_its_own_folders(tmp_path, listed, loads):
    root = Root(tmp_path / "root", "alpine", "musl-gcc")
    root.add_package("pkg", NEED)
    root.add_library("usr/local/lib", NEED)
    if listed:
        (loader,) = (root / "lib").iterdir()
        root.write(f"etc/{loader.name.partition('.')[0]}.path", listed)
    assert passes(root.root) == root.loads("pkg") == loads


@pytest.mark.parametrize(
    ("distribution", "line"),
    [
        ("debian", "apt-get install -y --no-install-recommends libgl1 libgomp1`"),
        ("fedora", "dnf install -y 'libGL.so.1()(64bit)' 'libgomp.so.1()(64bit)'`"),
        ("alpine", "apk add --no-cache so:libGL.so.1 so:libgomp.so.1`"),
    ],
)
def test_one_line_names_all_that_this_machine_has_and_the_root_lacks(tmp_path, distribution, line):
    root = Root(tmp_path / "root", distribution)
    root.add_package("one", "libGL.so.1")
    root.add_package("two", "libgomp.so.1")
    assert not root.loads("two")
    errors = [each for each in audit(systems=[root.root]).findings if each.severity == "error"]
    assert [line in each.fix for each in errors] == [True, True]


def test_a_library_that_python_looks_for_by_name_counts(root):
    root.add_library("usr/lib", NEED)
    code = (
        "import ctypes.util\npath = ctypes.util.find_library('zbar')\n"
        "if not path:\n raise ImportError('no zbar')\nctypes.CDLL(path)"
    )
    root.write(f"{SITE}/pkg/__init__.py", code)
    assert "libzbar0" in only(audit(systems=[root.root]), "missing-dependency").fix
    root.add_library("usr/lib", "libzbar.so.0")
    root.ldconfig()
    assert not verdicts(audit(systems=[root.root]))


def test_each_system_has_its_own_verdict(root, tmp_path):
    shutil.rmtree(root / SITE)
    shutil.copytree(root.root, tmp_path / "slim", symlinks=True)
    root.add_library("usr/lib", NEED)
    report = audit([root.wheel], systems=[root.root, tmp_path / "slim"])
    assert only(report, "missing-dependency").system == str(tmp_path / "slim")
    assert len(report.systems) == 2


def test_a_wheel_for_a_newer_glibc_cannot_be_installed(root, site):
    site.module("new/_m.so")
    wheel = site.wheel("new", tag=MANYLINUX.replace("2_39", "2_99"))
    assert ("wrong-tag", "error") in verdicts(audit([wheel], systems=[root.root]))


@pytest.mark.parametrize(
    ("form", "compression"), [("docker", "plain"), ("docker", "gzip"), ("oci", "zstd")]
)
@pytest.mark.parametrize(
    ("last", "loads"),
    [
        ({}, True),
        ({f"opt/lib/.wh.{NEED}": b""}, False),
        ({"opt/.wh..wh..opq": b""}, False),
        ({"opt/lib": "/nowhere"}, False),
    ],
)
def test_layers_are_applied_in_order(root, tmp_path, form, compression, last, loads):
    root.add_library("opt/lib", NEED)
    assert root.loads("pkg", LD_LIBRARY_PATH="/opt/lib")
    layers, variables = [{".": root.root}, last], ["LD_LIBRARY_PATH=/opt/lib"]
    assert passes(saved_image(tmp_path / "i.tar", layers, variables, form, compression)) == loads


def test_an_exported_root_is_judged_as_its_folder(root, tmp_path):
    (image := tmp_path / "root.tar.gz").write_bytes(gzip.compress(tar_of({".": root.root})))
    assert verdicts(audit(systems=[image])) == verdicts(audit(systems=[root.root])) != set()


def test_no_member_leads_out_of_an_image(root, tmp_path, site):
    kept = site.write("kept.py", "mine")
    layer = {
        "door": str(site.root),
        "door/new.py": b"theirs",
        "door/.wh.kept.py": b"",
        f"{'../' * 20}{site.root}/up.py": b"theirs",
    }
    assert not passes(saved_image(tmp_path / "i.tar", [{".": root.root}, layer]))
    assert list(site.root.iterdir()) == [kept]


@pytest.mark.parametrize("damage", ["cut", "cut at a member", "text", "no loader"])
def test_a_bad_image_is_refused_with_its_cause(root, tmp_path, damage):
    whole = tar_of({".": root.root})
    data, cause = {
        "cut": (gzip.compress(whole)[:100_000], "cut"),
        "cut at a member": (whole[:512], "cut"),
        "text": (b"FROM debian\n" * 100, "not a tar file"),
        "no loader": (tar_of({"etc/hostname": b"box"}), "not a Linux system"),
    }[damage]
    (image := tmp_path / "image.tar").write_bytes(data)
    result = check("--system", image)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_too_many_layers_are_refused(tmp_path):
    image = saved_image(tmp_path / "image.tar", [{}] * (limits.IMAGE_LAYERS + 1))
    with pytest.raises(PackagingToolError, match="layers"):
        audit(systems=[image])


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_bundle_is_judged_for_where_it_will_run(site, tmp_path, is_zipped):
    site.module("pkg/_m.cpython-312-x86_64-linux-gnu.so")
    site.importing("pkg")
    bundle = type(site)(tmp_path / "bundle")
    bundle.install(site.wheel("pkg", tag="cp312-cp312-manylinux_2_28_x86_64"))
    path = shutil.make_archive("function", "zip", bundle.root) if is_zipped else bundle.root

    def fails(python, machine):
        index = Index(python_version=python, platform=f"manylinux_2_34_{machine}")
        return audit([path], index=index).fails()

    assert not fails("3.12", "x86_64")
    assert fails("3.13", "x86_64")
    assert fails("3.12", "aarch64")
