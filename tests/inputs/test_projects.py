"""`-r` takes what a project has, and judges the versions that would be installed."""

import hashlib
import os

import pytest
from uv import find_uv_bin

from packaging_tool import Index, PackagingToolError, audit
from tests.kit import check, only, succeed

PROJECT = """
[project]
name = "mine"
version = "1"
requires-python = ">=3.11"
dependencies = ["alpha"]
optional-dependencies.solver = ["beta>=2"]
[dependency-groups]
old = ["gamma"]
"""


def versions(index, file, **more):
    return audit(requirements=[file], index=index.options(), **more).packages


def test_a_project_with_its_extras_and_groups(index, site):
    index.wheel("gamma", "1")
    file = site.write("pyproject.toml", PROJECT)
    assert versions(index, file) == ("alpha==1",)
    assert versions(index, file, extras=["solver"]) == ("alpha==1", "beta==4")
    assert versions(index, file, groups=["old"]) == ("alpha==1", "gamma==1")
    assert list(site.root.iterdir()) == [file]


def test_uvs_lock_keeps_its_versions(index, site):
    index.wheel("gamma", "1")
    site.write("pyproject.toml", PROJECT)
    succeed(find_uv_bin(), "lock", *index.flags, cwd=site.root)
    index.wheel("beta", "5")
    before = {file: file.read_bytes() for file in site.root.iterdir()}
    assert versions(index, site / "uv.lock", extras=["solver"]) == ("alpha==1", "beta==4")
    assert {file: file.read_bytes() for file in site.root.iterdir()} == before
    with pytest.raises(PackagingToolError, match="absent"):
        versions(index, site / "uv.lock", extras=["absent"])


def test_poetrys_lock_keeps_its_versions(index, site):
    def entry(wheel, more):
        name, version = wheel.name.split("-")[:2]
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        return (
            f'[[package]]\nname = "{name}"\nversion = "{version}"\n{more}\n'
            f'files = [{{file = "{wheel.name}", hash = "sha256:{digest}"}}]\n'
        )

    lock = site.write(
        "poetry.lock",
        entry(index.alpha, 'groups = ["main"]')
        + entry(index.beta[2], """groups = ["main"]\nmarkers = 'extra == "solver"'""")
        + entry(index.wheel("gamma", "1"), 'groups = ["old"]')
        + '[extras]\nsolver = ["beta"]',
    )
    site.write("pyproject.toml", "[tool.poetry.group.old]\noptional = true")
    assert versions(index, lock) == ("alpha==1",)
    chosen = versions(index, lock, extras=["solver"], groups=["old"])
    assert chosen == ("alpha==1", "beta==2", "gamma==1")


def test_the_users_own_project_is_a_note(index, site):
    site.write("pyproject.toml", PROJECT)
    report = audit(requirements=[site.write("r.txt", f"-e {site.root}")], index=index.options())
    assert report.packages == ("alpha==1",)
    assert only(report, "incomplete-analysis").severity == "note"


def test_no_older_wheel_stands_in_for_a_source_release(index):
    index.wheel("legacy", "0.5")
    index.sdist("legacy")
    report = audit(packages=["alpha", "legacy"], index=index.options())
    assert report.packages == ("alpha==1",)
    assert only(report, "incomplete-analysis").names == ("legacy",)


def test_a_release_that_no_installer_can_take_is_passed_over(index):
    index.wheel("gamma", "1", tag="py3-none-manylinux_2_17_s390x")
    index.wheel("gamma", "2", tag="py3-none-manylinux_2_17_x86_64")
    report = audit(packages=["gamma"], index=index.options(platform="manylinux_2_28_s390x"))
    assert report.packages == ("gamma==1",)


def test_the_patch_level_counts(index):
    index.wheel("newer", "1", requires=["beta; python_full_version >= '3.12.4'"])
    for version, count in ("3.12.3", 1), ("3.12.4", 2):
        report = audit(packages=["newer"], index=index.options(python_version=version))
        assert len(report.packages) == count


def test_where_uv_installs_is_not_our_business(index, site, monkeypatch):
    config = site.write("uv.toml", f'[pip]\ntarget = "{site / "theirs"}"')
    monkeypatch.setenv("UV_CONFIG_FILE", str(config))
    assert audit(packages=["app"], index=index.options()).fails()
    assert not (site / "theirs").exists()


@pytest.fixture
def pip_conf(site, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_") or "INDEX" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(site / "pip.conf"))
    return lambda *lines: site.write("pip.conf", "\n".join(["[global]", *lines]))


def test_a_release_has_its_files_of_all_of_pips_indexes(index, pip_conf):
    def published(place, version, machine):
        tag, folder = f"py3-none-manylinux_2_17_{machine}", f"{place}/gamma"
        wheel = index.wheel("gamma", version, folder=folder, tag=tag)
        links = (f'<a href="{file.name}">{file.name}</a>' for file in wheel.parent.glob("*.whl"))
        wheel.with_name("index.html").write_text("".join(links))
        return wheel.parents[1].as_uri()

    published("main", "1", "s390x")
    main, extra = published("main", "2", "s390x"), published("extra", "2", "x86_64")
    pip_conf(f"index-url = {main}", f"extra-index-url = {extra}")
    report = audit(packages=["gamma"], index=Index(platform="manylinux_2_28_s390x"))
    assert report.packages == ("gamma==2",)
    new = index.wheel("gamma", "3", "libg.so", folder="dist", tag="py3-none-manylinux_2_17_s390x")
    assert "has no build" not in check(new, "--against-package=gamma", "--verbose").stdout


def test_pips_settings_are_followed(index, pip_conf):
    pip_conf("no-index = true", f"find-links = {index.folder}")
    assert "beta==4" in check("--package", "app", "--offline").stdout


@pytest.mark.parametrize(
    ("end", "sonames", "declared"),
    [
        ("highest", ["libgamma.so.1", "libshared.so.1"], "gamma<2"),
        ("lowest-direct", ["libshared.so.1", "libgamma.so.1"], "gamma>=2"),
    ],
)
def test_a_failing_end_of_a_range_gives_the_range_to_declare(index, end, sonames, declared):
    for version, soname in enumerate(sonames, 1):
        index.wheel("gamma", str(version), soname)
    mine = index.wheel("mine", "1", "libshared.so.1", requires=["gamma>=1"], folder="dist")
    report = audit([mine], with_dependencies=True, index=index.options(resolution=end))
    assert f"declare `{declared}`" in only(report, "soname-clash").fix
