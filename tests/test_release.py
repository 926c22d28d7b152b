"""The tool and the example, used as a release would use them."""

import os
import re
import shutil
import sys

import pytest
import yaml

from tests.commands.build.projects import CONFIG, COUNT, small_project
from tests.kit import ROOT, SCRIPTS, run, succeed

PIP = (sys.executable, "-m", "pip")
WITH_SCRIPTS = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkout") / "repository"
    for name in succeed("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if (ROOT / name).exists():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, path / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        succeed("git", *command, cwd=path)
    return path


@pytest.fixture(scope="module")
def wheelhouse(checkout):
    succeed(*PIP, "wheel", "--wheel-dir", checkout.parent / "wheelhouse", checkout)
    return checkout.parent / "wheelhouse"


@pytest.fixture(scope="module")
def example_wheel(checkout, wheelhouse):
    built, repaired = checkout.parent / "built", checkout.parent / "repaired"
    succeed(*PIP, "wheel", "--find-links", wheelhouse, "-w", built, "./extensions", cwd=checkout)
    succeed("auditwheel", "repair", "-w", repaired, *built.glob("*.whl"), env=WITH_SCRIPTS)
    return next(repaired.glob("*.whl"))


def clean_environment(path, *requirements):
    succeed(sys.executable, "-m", "venv", "--without-pip", path)
    succeed(*PIP, "--python", path / "bin/python", "install", "--no-compile", *requirements)
    return path / "bin"


def test_the_example_built_in_isolation_runs_its_passes(example_wheel, tmp_path):
    python = clean_environment(tmp_path / "env", example_wheel) / "python"
    result = run(python, "-B", "-m", "unittest", "discover", "-s", ROOT / "extensions/tests")
    assert (result.returncode, "Ran 2 tests" in result.stderr) == (0, True), result.stderr
    succeed(SCRIPTS / "check-dup-symbols", "--fail-on=warning", example_wheel)


def test_the_example_is_hosted_where_llvm_already_is(example_wheel, checkout):
    (checkout / "extensions/pyproject.toml").touch()  # so that the host is chosen again
    result = run(SCRIPTS / "packaging-tool", "build", checkout / "extensions")
    assert result.returncode == 0
    assert "host: flow/_pywrap_mlir" in result.stdout
    assert re.search(r"libflow_framework.so: ruled out\n.*graph_test` would abort", result.stdout)
    (program,) = checkout.glob("extensions/build/packaging-tool/*/site/flow/bin/graph_test")
    assert succeed(program) == "graph_test passed\n"


def test_cibuildwheels_audit_step(example_wheel, aborting_wheel, checkout):
    command = [sys.executable, "ci/check_hook.py", "extensions", example_wheel, aborting_wheel]
    result = run(*command, cwd=checkout, env=WITH_SCRIPTS)
    assert re.search(
        r"commands: \['abi3audit .*', 'check-dup-symbols --fail-on warning", result.stdout
    )
    assert f"accepted: {example_wheel.name}" in result.stdout, result.stderr
    assert f"rejected: {aborting_wheel.name}" in result.stdout
    assert "error[registered-twice]" in result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(checkout, wheelhouse, aborting_wheel, tmp_path, source):
    wanted = (
        f"git+{checkout.as_uri()}" if source == "git" else next(wheelhouse.glob("packaging_tool*"))
    )
    scripts = clean_environment(tmp_path / "env", "--no-index", "-f", wheelhouse, wanted)
    result = run(scripts / "check-dup-symbols", aborting_wheel)
    assert (result.returncode, "error[registered-twice]" in result.stdout) == (1, True)
    assert "abort" in succeed(scripts / "packaging-tool", "explain", "registered-twice")


def test_an_isolated_build_with_the_tool_from_git_and_through_the_sdist(checkout, tmp_path, site):
    system = f"""[build-system]
        requires = ["setuptools>=77", "packaging-tool @ git+{checkout.as_uri()}"]
        build-backend = "setuptools.build_meta"
    """
    project = small_project(tmp_path / "project", system + CONFIG)
    succeed(sys.executable, "-m", "build", project.root)
    assert site.install(*project.root.glob("dist/*.whl")).python(COUNT).stdout == "1\n"


def test_workflows_and_the_action_are_valid_and_safe(checkout):
    pages = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    examples = re.findall(r"```yaml\n(name: .*?)```", pages, re.DOTALL)
    assert examples
    for number, text in enumerate(examples):
        (checkout / f".github/workflows/example{number}.yml").write_text(text)
    workflows = sorted(checkout.glob(".github/workflows/*.yml"))
    schema = [SCRIPTS / "check-jsonschema", "--builtin-schema"]
    succeed(*schema, "vendor.github-workflows", *workflows)
    succeed(*schema, "vendor.github-actions", checkout / "action.yml")
    succeed(
        SCRIPTS / "zizmor",
        "--offline",
        "--min-severity=medium",
        *workflows,
        "action.yml",
        cwd=checkout,
    )


@pytest.mark.parametrize(("system", "folder"), [("Linux", "bin"), ("Windows", "Scripts")])
def test_the_actions_script(aborting_wheel, tmp_path, system, folder):
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    (tmp_path / "packaging-tool").mkdir()
    (tmp_path / "packaging-tool" / folder).symlink_to(SCRIPTS)
    shutil.copy(aborting_wheel, tmp_path)
    inputs = {"PATHS": "*.whl\n", "FAIL_ON": "", "ARGUMENTS": "--import=pkg", "SARIF": "out.sarif"}
    runner = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": "summary.md",
        "RUNNER_OS": system,
    }
    result = run("bash", "-eo", "pipefail", "-c", script, env=os.environ | inputs | runner)
    assert (result.returncode, result.stdout.split()[0]) == (1, "::error")
    assert "```mermaid" in (tmp_path / "summary.md").read_text()
    assert "registered-twice" in (tmp_path / "out.sarif").read_text()


def test_the_action_audits_by_name(index, tmp_path):
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    (tmp_path / "packaging-tool").mkdir()
    (tmp_path / "packaging-tool/bin").symlink_to(SCRIPTS)
    given = {
        "ARGUMENTS": "\n".join(map(str, index.flags)),
        "PACKAGES": "alpha\n",
        "WITH_PACKAGES": "beta >= 3",
    }
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    result = run("bash", "-eo", "pipefail", "-c", script, env=os.environ | given | runner)
    assert result.returncode == 1, result.stderr
    assert "title=soname-clash" in result.stdout
