"""`resolve` finds versions that really load together."""

import sys

import packaging_tool
from packaging_tool.inputs.packages import fetcher
from tests.kit import succeed, tool


def test_the_constraints_install_versions_that_load(index, site):
    constraints = site / "constraints.txt"
    result = tool("resolve", "--package", "app", "--output", constraints, *index.flags)
    assert result.returncode == 0, result.stderr
    assert "tried beta 3: soname-clash" in result.stderr
    assert "beta==2  # 3 fails with soname-clash" in constraints.read_text()
    options = ["--quiet", "--target", site.root, "-c", constraints, *index.flags]
    succeed(sys.executable, "-m", "pip", "install", *options, "app")
    for order in "alpha, beta", "beta, alpha":
        assert site.python(f"import {order}").returncode == 0


def test_it_steps_back_only_what_a_finding_names_and_reads_each_wheel_once(index, monkeypatch):
    for version in "12":
        index.wheel("bystander", version, "libother.so")
    read, real = [], fetcher.open_wheel

    def noting(path, *more):
        read.append("-".join(path.name.split("-")[:2]))
        return real(path, *more)

    monkeypatch.setattr(fetcher, "open_wheel", noting)
    result = packaging_tool.resolve(["app", "bystander"], index=index.options())
    assert result.versions == {"alpha": "1", "beta": "2", "bystander": "2"}
    assert sorted(read) == ["alpha-1", "app-1", "beta-2", "beta-3", "beta-4", "bystander-2"]


def test_it_takes_the_fewest_steps(index):
    index.wheel("alpha", "0.9", "libalpha.so")
    result = packaging_tool.resolve(["app"], index=index.options())
    assert result.versions == {"alpha": "0.9", "beta": "4"}


def test_when_nothing_works_the_clash_is_shown(index, site):
    output = site / "constraints.txt"
    result = tool(
        "resolve", "--package=alpha", "--package=beta>=3", "--output", output, *index.flags
    )
    assert result.returncode == 1
    assert "error[soname-clash]" in result.stderr
    assert "No versions within the requirements" in result.stderr
    assert not output.exists()


def test_a_search_that_stops_early_says_so(index):
    result = tool("resolve", "--package=app", "--max-tries=2", *index.flags)
    assert result.returncode == 1
    assert "older versions may work" in result.stderr


def test_a_version_without_a_wheel_is_no_answer(index):
    index.beta[1].unlink()
    index.beta[2].unlink()
    index.sdist("beta")
    assert not packaging_tool.resolve(["app"], index=index.options()).is_found


def test_a_lock_cannot_step_back(index):
    lock = index.lock(index.alpha, index.beta[4])
    result = packaging_tool.resolve(requirements=[lock], index=index.options())
    assert (result.is_found, result.is_complete, len(result.tried)) == (False, True, 1)
