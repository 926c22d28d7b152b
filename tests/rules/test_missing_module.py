"""Each verdict is compared with the real import."""

import sys
import sysconfig

import pytest

from packaging_tool import PackagingToolError, audit
from packaging_tool.model.python.interpreter.program import Program
from tests.kit import MANYLINUX, TAG, Site, only, pack, verdicts
from tests.samples import UNDEFINED

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
MISSING = {("missing-module", "error")}


def both_forms(site, tmp_path):
    """The wheel, and the folder that it is installed into."""
    paths = (path for path in site.root.rglob("*") if path.is_file())
    files = {str(path.relative_to(site.root)): path.read_bytes() for path in paths}
    wheel = pack(tmp_path / f"p-1-{MANYLINUX}.whl", files)
    return wheel, Site(tmp_path / "installed").install(wheel).root


@pytest.mark.parametrize(
    "code",
    [
        "from . import _m",
        "from ._m import *",
        "import p._m",
        "import importlib\nimportlib.import_module('._m', __name__)",
        "import importlib\ndef get(name):\n    importlib.import_module(name)\nget('p._m')",
        "from importlib import import_module\nfor name in ['p._m']:\n    import_module(name)",
        "try:\n    from . import _m\nexcept ImportError:\n    import _m",
        "try:\n    from . import _m\nexcept ImportError as error:\n    raise OSError from error",
    ],
)
def test_a_module_that_was_left_out(site, tmp_path, code):
    site.module("p/_other.so")
    site.package("p", code)
    assert site.python("import p").returncode
    for form in both_forms(site, tmp_path):
        assert verdicts(audit([form])) == MISSING


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    from . import _m\nexcept ImportError:\n    _m = None",
        "import sys\nif sys.platform == 'win32':\n    from . import _m",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from . import _m",
        "def later():\n    from . import _m",
        "import sys\nsys.modules[__name__ + '._m'] = sys\nimport p._m",
        "_m = 1\nfrom . import _m",
    ],
)
def test_a_module_that_is_not_needed(site, tmp_path, code):
    site.module("p/_other.so")
    site.package("p", code)
    assert site.python("import p").returncode == 0
    for form in both_forms(site, tmp_path):
        assert not verdicts(audit([form]))


def test_a_module_in_the_wrong_folder_is_named(site, tmp_path):
    site.module(f"lib/_m{SUFFIX}")
    site.importing("p")
    assert site.python("import p").returncode
    finding = only(audit([both_forms(site, tmp_path)[0]]), "missing-module")
    assert finding.files == (f"lib/_m{SUFFIX}",)
    assert "install(TARGETS _m DESTINATION p)" in finding.fix


def test_a_public_module_counts_though_the_package_imports(site):
    site.module("p/_other.so")
    site.package("p")
    site.write("p/Image.py", "from . import _imaging")
    assert (site.python("import p").returncode, site.python("import p.Image").returncode) == (0, 1)
    assert verdicts(audit(site.wheels())) == MISSING


def test_a_platform_wheel_without_native_code(site):
    site.package("p")
    assert verdicts(audit([site.wheel("p")])) == {("missing-module", "warning")}
    assert not verdicts(audit([site.wheel("p", tag="py3-none-any")]))


@pytest.mark.parametrize(
    ("rest", "severities"),
    [
        ("    saved = error\nif saved:\n    raise saved", {"error"}),
        ("    fail()", {"error"}),
        ("    from . import _fallback", {"error"}),
        ("    if id(0):\n        raise", {"warning"}),
        ("    saved = error", set()),
    ],
)
def test_a_failure_is_caught_only_if_the_import_goes_on(site, rest, severities):
    site.module("p/_m.so", UNDEFINED)
    site.write("p/_fallback.py", "from . import _m")
    start = "saved = None\ndef fail():\n    raise OSError\ntry:\n    from . import _m\n"
    site.package("p", f"{start}except ImportError as error:\n{rest}")
    assert bool(site.python("import p").returncode) == bool(severities)
    assert {severity for _, severity in verdicts(audit(site.wheels()))} == severities


def test_installed_files_are_judged_for_the_environments_python(tmp_path):
    python = f"python3.{sys.version_info.minor}"
    site = Site(tmp_path / f"venv/lib/{python}/site-packages")
    built = Site(tmp_path / "built")
    built.module("p/_m.cpython-39-x86_64-linux-gnu.so")
    built.importing("p")
    site.install(built.wheel("p", tag="cp39-cp39-linux_x86_64"))
    assert site.python("import p").returncode
    assert verdicts(audit([tmp_path / "venv"])) == MISSING


def test_a_bundled_library_can_come_from_no_system(site):
    site.library("../outside/libdep-1a2b3c4d.so.1")
    site.module("p/_m.so", "", *site.unreachable("../outside/libdep-1a2b3c4d.so.1"))
    site.importing("p")
    assert site.python("import p").returncode
    assert verdicts(audit([site.wheel("p", tag=MANYLINUX)])) == {("missing-dependency", "error")}


def test_a_folder_with_nothing_to_judge_is_refused(site):
    site.write("uv.lock", "version = 1")
    with pytest.raises(PackagingToolError, match="use `-r "):
        audit([site.root])


@pytest.mark.parametrize("shipped", ["pkg/_m.pyd", "pkg/lib_m.abi3.so", "lib/_m.so"])
def test_a_stray_module_is_an_error_whatever_the_code_around_its_import(site, shipped):
    built = site.module("../built/_m.so").read_bytes()
    code = b"import sys\nif sys.getrecursionlimit() > 5:\n    import pkg._m\n"
    wheel = pack(site / f"../pkg-1-{TAG}.whl", {"pkg/__init__.py": code, shipped: built})
    assert site.install(wheel).python("import pkg").returncode
    assert ("missing-module", "error") in verdicts(audit([wheel]))


@pytest.mark.parametrize(("name", "expected"), [("_m_windows", set()), ("_m_fast", {"warning"})])
def test_an_undecided_branch_for_another_system_is_no_warning(site, name, expected):
    site.module("p/_other.so")
    site.package("p", f"import sys\nif sys.getrecursionlimit() < 5:\n    from . import {name}")
    assert site.python("import p").returncode == 0
    assert {severity for _, severity in verdicts(audit([site.wheel("p")]))} == expected


def test_a_stub_shows_that_a_name_is_a_module(site):
    site.module("p/_other.so")
    site.write("p/_m.pyi")
    site.write("p/user.py", "from p import _m")
    site.package("p", "def __getattr__(name):\n    raise AttributeError\nimport p.user")
    assert site.python("import p").returncode
    assert verdicts(audit([site.wheel("p")])) == MISSING


def test_a_platform_wheel_that_has_only_its_modules_stub(site, tmp_path):
    wheel = pack(tmp_path / f"p-1-{MANYLINUX}.whl", {"p.pyi": b""})
    assert site.install(wheel).python("import p").returncode
    assert verdicts(audit([wheel])) == MISSING


def test_no_fallback_makes_up_for_an_empty_module(site):
    site.write(f"p/_m{SUFFIX}")
    site.package("p", "try:\n    from . import _m\nexcept ImportError:\n    pass")
    assert "file too short" in site.python("import p._m").stderr
    assert ("unloadable-file", "error") in verdicts(audit([site.wheel("p")]))


@pytest.mark.parametrize(
    "code",
    [
        "__path__ = __import__('pkgutil').extend_path(__path__, __name__)",
        "'Evaluates lazy expressions.'",
        "def keep(self, name):\n    setattr(self, name, 1)",
    ],
)
def test_what_cannot_provide_a_module(site, code):
    site.module("p/_other.so")
    site.write("p/user.py", "from p import fast")
    site.package("p", f"{code}\nimport p.user")
    assert site.python("import p").returncode
    assert verdicts(audit([site.wheel("p")])) == MISSING


def test_the_only_library_is_no_library_whichever_branch_opens_it(site):
    site.write("p/libcore.so", "libcore.so.1")
    opens = "ctypes.CDLL(__path__[0] + '/libcore.so')"
    site.package("p", f"import ctypes, sys\nif sys.getrecursionlimit() > 5:\n    {opens}")
    assert "file too short" in site.python("import p").stderr
    assert ("unloadable-file", "error") in verdicts(audit([site.wheel("p")]))


@pytest.mark.parametrize("is_shipped", [True, False])
def test_a_top_level_module_that_the_metadata_lists(site, tmp_path, is_shipped):
    site.module("core.so" if is_shipped else "p/_other.so")
    site.package("p", "import json, core")
    site.write("p-1.dist-info/top_level.txt", "core\njson\np\n")
    assert (site.python("import p").returncode == 0) == is_shipped
    for form in both_forms(site, tmp_path):
        assert verdicts(audit([form])) == (set() if is_shipped else MISSING)


@pytest.mark.parametrize("is_shipped", [True, False])
def test_a_top_level_folder_of_stubs_is_no_module(site, tmp_path, is_shipped):
    site.module("p/_other.so")
    site.write("core.py" if is_shipped else "p/other.py", "answer = 42")
    site.package("p", "from core import answer")
    site.write("core/__init__.pyi", "answer: int")
    site.write("core/py.typed", "")
    assert (site.python("import p").returncode == 0) == is_shipped
    for form in both_forms(site, tmp_path):
        assert verdicts(audit([form])) == (set() if is_shipped else MISSING)


SEARCHING = """
import ctypes, os
def find(folders):
    for folder in folders:
        for name in sorted(os.listdir(folder), reverse=True):
            try:
                return ctypes.CDLL(os.path.join(folder, name))
            except OSError:
                pass
if not find([os.path.join(__path__[0], "lib")]):
    raise ImportError("no library")
"""


@pytest.mark.parametrize(
    ("content", "has_the_library"),
    [
        ("libcore.so.1", True),
        ("libcore.so.1", False),
        ("", False),
        ("version https://git-lfs.github.com/spec/v1\n", False),
    ],
)
def test_text_in_place_of_a_library_that_is_searched_for(site, tmp_path, content, has_the_library):
    site.module("p/_other.so")
    site.package("p", SEARCHING)
    site.write("p/lib/libcore.so", content)
    if has_the_library:
        site.library("p/lib/libcore.so.1")
    assert (site.python("import p").returncode == 0) == has_the_library
    for form in both_forms(site, tmp_path):
        assert (("unloadable-file", "error") in verdicts(audit([form]))) != has_the_library


def test_a_module_is_followed_once_for_all_its_strings(site, monkeypatch):
    site.module("p/_m.so")
    names = [f"p.function_{number}" for number in range(50)]
    site.package("p", f"import importlib\nNAMES = {names}\nimportlib.import_module('p._m')")
    followed, suppose = [], Program.suppose

    def counting(program, key, supposed):
        followed.append(key)
        suppose(program, key, supposed)

    monkeypatch.setattr(Program, "suppose", counting)
    assert site.python("import p").returncode == 0
    assert not verdicts(audit([site.wheel("p")]))
    assert followed == ["p"]


@pytest.mark.parametrize("line", ["from . import _m", "importlib.import_module(NAMES[0])"])
def test_no_fallback_makes_up_for_a_module_with_another_name(site, line):
    site.module("p/_other.so").rename(site / f"p/_m{SUFFIX}")
    code = f"import importlib\nNAMES = ['p._m']\ntry:\n    {line}\nexcept ImportError:\n    pass"
    site.package("p", code)
    assert "export function" in site.python("import p._m").stderr
    assert verdicts(audit([site.wheel("p")])) == {("missing-entry-point", "error")}
