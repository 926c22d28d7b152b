import sys
import sysconfig
import zipfile

import pytest

from tests.commands.build.projects import CONFIG, COUNT, small_project
from tests.kit import PYTHON_TAG, Site, run, succeed

PIP = (sys.executable, "-m", "pip")
OWN_COMMAND = """
from setuptools.command.build import build
class Build(build):
    pass
"""


def assert_works(wheel_folder, site):
    (wheel,) = wheel_folder.glob("*.whl")
    assert f"-{PYTHON_TAG}-{PYTHON_TAG}-linux" in wheel.name
    assert site.install(wheel).python(COUNT).stdout == "1\n"


def test_pip_wheel_with_a_command_table_of_its_own(tmp_path, site):
    project = small_project(
        tmp_path / "p", CONFIG + '[tool.setuptools.cmdclass]\nbuild = "own.Build"'
    )
    project.write("src/own.py", OWN_COMMAND)
    succeed(*PIP, "wheel", "--no-build-isolation", "--no-deps", "-w", tmp_path, project.root)
    assert_works(tmp_path, site)


def test_python_m_build_through_the_sdist(tmp_path, site):
    project = small_project(tmp_path / "p")
    succeed(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, project.root)
    assert_works(tmp_path, site)


@pytest.mark.parametrize("mode", ["lenient", "strict"])
def test_editable_install(tmp_path, mode):
    project, prefix = small_project(tmp_path / "p"), tmp_path / "prefix"
    options = ["--no-build-isolation", "--no-deps", "--prefix", prefix, f"-Ceditable_mode={mode}"]
    succeed(*PIP, "install", *options, "-e", project.root)
    folder = sysconfig.get_path("platlib", "posix_prefix", {"platbase": prefix})
    code = f"import site; site.addsitedir({folder!r}); {COUNT}"
    assert Site(tmp_path / "elsewhere").python(code).stdout == "1\n"


def test_a_bad_config_is_a_message(tmp_path):
    project = small_project(tmp_path / "p", CONFIG.replace('["util"]', '["utl"]'))
    result = run(*PIP, "wheel", "--no-build-isolation", "--no-deps", project.root)
    assert result.returncode
    assert "did you mean 'util'" in result.stderr
    assert "Traceback" not in result.stderr


def test_other_projects_pay_nothing(tmp_path):
    other = Site(tmp_path / "other")
    other.write(
        "pyproject.toml", '[project]\nname="x"\nversion="1"\n[tool.packaging-tool]\nfail-on="note"'
    )
    other.write("x.py")
    code = "import setuptools.build_meta as b, sys; b.build_wheel('.');"
    code += "print(sorted(name for name in sys.modules if name.startswith('packaging_tool')))"
    imported = succeed(sys.executable, "-c", code, cwd=other.root).splitlines()[-1]
    assert imported == str(
        [
            "packaging_tool",
            "packaging_tool.commands",
            "packaging_tool.commands.build",
            "packaging_tool.commands.build.plugin",
        ]
    )
    with zipfile.ZipFile(other / "x-1-py3-none-any.whl") as wheel:
        assert "x.py" in wheel.namelist()
