"""`-r` takes what a project has, and judges the versions that would be installed."""

import hashlib
import os

import pytest
from uv import find_uv_bin

from packaging_tool import PackagingToolError, audit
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


def test_pips_settings_are_followed(index, site, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_") or "INDEX" in name]:
        monkeypatch.delenv(name)
    config = site.write("pip.conf", f"[global]\nno-index = true\nfind-links = {index.folder}")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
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
