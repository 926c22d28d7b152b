"""Each case is imported for real, and the loader's bindings are compared with the model's."""

import textwrap

import pytest

from packaging_tool import audit
from tests.kit import only, predicted_bindings, verdicts

SOURCE = "int shared[%d] = {1}; int use_%s(void) { return shared[0]; }"
HEAD = "import contextlib, ctypes, functools, glob, importlib, os, pathlib, platform, sys\n"
SET = "sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
HERE = "os.path.dirname(__file__)"
CORE = f"os.path.join({HERE}, 'libcore.so')"
MANAGER = """
    @contextlib.contextmanager
    def flags(extra):
        old = sys.getdlopenflags()
        sys.setdlopenflags(old | extra)
        try:
            yield
        finally:
            sys.setdlopenflags(old)
"""

# name: (the file that `_b` ends up bound to, `__init__.py`, other files); `_b` is imported last.
CASES = {
    "plain": (None, "from . import _a"),
    "global": ("_a", f"{SET}\nfrom . import _a"),
    "restored first": (
        None,
        f"old = sys.getdlopenflags()\n{SET}\nsys.setdlopenflags(old)\nimport pkg._a",
    ),
    "masked off": (
        None,
        f"{SET}\nsys.setdlopenflags(sys.getdlopenflags() & ~os.RTLD_GLOBAL)\nimport pkg._a",
    ),
    "aliases": (
        "_a",
        "from sys import setdlopenflags as s\nfrom os import RTLD_GLOBAL as G\nf = s\n"
        "f(G + 2)\nimport pkg._a",
    ),
    "number": ("_a", "sys.setdlopenflags(0x102)\nimportlib.import_module('._a', __name__)"),
    "getattr": (
        "_a",
        "sys.setdlopenflags(getattr(os, 'RTLD_GLOBAL', 0) | 2)\n__import__('pkg._a')",
    ),
    "names in a loop": (
        "_a",
        f"{SET}\nfor n in ('a',):\n    importlib.import_module(f'{{__package__}}._{{n}}')",
    ),
    "uncalled function": (None, f"def later():\n    {SET}\nfrom . import _a"),
    "called function": (
        "_a",
        "def now(m=os.RTLD_GLOBAL):\n    sys.setdlopenflags(m | 2)\nnow()\nimport pkg._a",
    ),
    "early return": (
        None,
        f"def f():\n    if sys.platform != 'darwin':\n        return\n    {SET}\nf()\n"
        "import pkg._a",
    ),
    "main guard": (None, f"if __name__ == '__main__':\n    {SET}\nfrom . import _a"),
    "type checking": (
        None,
        f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {SET}\nimport pkg._a",
    ),
    "other platform": (
        None,
        f"if platform.system() in ('Darwin', 'Windows') or os.name == 'nt':\n    {SET}\n"
        "import pkg._a",
    ),
    "this platform": (
        "_a",
        f"if sys.platform[:5] == 'linux' and sys.version_info >= (3, 8):\n    {SET}\nimport pkg._a",
    ),
    "match": (
        "_a",
        f"match sys.platform:\n    case 'win32': pass\n    case _: {SET}\nimport pkg._a",
    ),
    "unset variable": (None, f"if os.environ.get('GLOBAL') == '1':\n    {SET}\nimport pkg._a"),
    "opt-out variable": ("_a", f"if not os.getenv('LOCAL'):\n    {SET}\nimport pkg._a"),
    "manager": (
        "_a",
        f"{textwrap.dedent(MANAGER)}with flags(os.RTLD_GLOBAL):\n    from . import _a",
    ),
    "manager left": (
        None,
        f"{textwrap.dedent(MANAGER)}with flags(os.RTLD_GLOBAL):\n    pass\nimport pkg._a",
    ),
    "manager as decorator": (
        "_a",
        f"{textwrap.dedent(MANAGER)}@flags(256)\ndef f():\n    import pkg._a\nf()",
    ),
    "manager elsewhere": (
        "_a",
        "from . import ordinary",
        {
            "ordinary.py": "from .tools import flags\nwith flags(256):\n    from . import inner",
            "inner.py": "from . import _a",
            "tools/__init__.py": "from .impl import flags",
            "tools/impl.py": MANAGER,
        },
    ),
    "method elsewhere": (
        "libcore",
        "from . import ordinary",
        {
            "ordinary.py": "from .tools import loader\nloader.load('libcore.so')",
            "tools.py": f"""
                class Loader:
                    def load(self, name):
                        ctypes.CDLL(os.path.join({HERE}, name), os.RTLD_GLOBAL)
                loader = Loader()
                """,
        },
    ),
    "manager class": (
        "_a",
        f"""
        class Base:
            def __exit__(self, *exc):
                sys.setdlopenflags(self.old)
        class Flags(Base):
            def __enter__(self):
                self.old = sys.getdlopenflags()
                {SET}
        with Flags():
            from . import _a
        """,
    ),
    "decorator": (
        "_a",
        f"""
        def globally(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                {SET}
                return function(*args, **kwargs)
            return wrapper
        @globally
        def load():
            from . import _a
        load()
        """,
    ),
    "exit stack": (
        None,
        "with contextlib.ExitStack() as s:\n    s.callback(sys.setdlopenflags, 2)\n"
        f"    {SET}\nimport pkg._a",
    ),
    "leaked by a helper": (
        "_a",
        "from . import one\nfrom . import _a",
        {"one.py": "from . import two", "two.py": SET},
    ),
    "helper shipped": (
        "_a",
        "try:\n    from . import helper\n    helper.go()\nexcept ImportError:\n    pass\n"
        "import pkg._a",
        {"helper.py": f"def go():\n    {SET}"},
    ),
    "helper not shipped": (
        None,
        f"try:\n    from . import helper\n    {SET}\nexcept ImportError:\n    pass\nimport pkg._a",
    ),
    "fallback": (
        "_a",
        f"try:\n    import pkg.absent\nexcept ImportError:\n    {SET}\nimport pkg._a",
    ),
    "first that imports": (
        "_a",
        f"""
        {SET}
        for name in ['not_installed._a', 'pkg._a']:
            try:
                __import__(name, fromlist=['*'])
                break
            except ImportError:
                pass
        """,
    ),
    "by file": (
        "_a",
        f"""
        import importlib.util
        {SET}
        spec = importlib.util.spec_from_file_location('pkg._a', {HERE} + '/_a.so')
        importlib.util.module_from_spec(spec)
        sys.setdlopenflags(2)
        """,
    ),
    "needless fallback": (
        None,
        f"try:\n    import json\nexcept ImportError:\n    {SET}\nimport pkg._a",
    ),
    "suppressed": (
        None,
        f"with contextlib.suppress(ImportError):\n    import winreg\n    {SET}\nimport pkg._a",
    ),
    "constant elsewhere": (
        "_a",
        "from .constants import *\nsys.setdlopenflags(MODE)\nimport pkg._a",
        {"constants.py": "MODE = os.RTLD_GLOBAL | 2"},
    ),
    "ctypes local": (None, f"ctypes.CDLL({CORE})"),
    "ctypes loader": (None, f"ctypes.cdll.LoadLibrary({CORE})"),
    "ctypes ignores the flags": (None, f"{SET}\nctypes.CDLL({CORE})\nsys.setdlopenflags(2)"),
    "ctypes global": ("libcore", f"ctypes.CDLL({CORE}, mode=ctypes.RTLD_GLOBAL)"),
    "pathlib": (
        "libcore",
        "ctypes.PyDLL(str(pathlib.Path(__file__).resolve().parent / 'libcore.so'), 256)",
    ),
    "glob": (
        "libcore",
        f"for p in sorted(glob.glob({HERE} + '/libc*.so*')):\n    ctypes.CDLL(p, 256)",
    ),
    "formatted": (
        "libcore",
        f"ext = {{'linux': 'so'}}[sys.platform]\n"
        f"ctypes.CDLL('%s/lib%s.%s' % ({HERE}, 'core', ext), 256)",
    ),
    "resources": (
        "libcore",
        "from importlib.resources import files\n"
        "ctypes.CDLL(files('pkg').joinpath('libcore.so'), 256)",
    ),
    "first that loads": (
        "libcore",
        f"""
        for name in ['libcore.dylib', 'libcore.so', '_a.so']:
            try:
                ctypes.CDLL(os.path.join({HERE}, name), ctypes.RTLD_GLOBAL)
                break
            except OSError:
                continue
        """,
    ),
    "folder past following": (
        "libcore",
        "ctypes.CDLL(os.path.join(eval('__path__')[0], 'libcore.so'), 256)",
    ),
    "path past following": (
        "libcore",
        "NAME = 'libcore.so'\nctypes.CDLL(eval('__path__[0] + os.sep + NAME'), 256)",
    ),
    "promoted": ("_a", "from . import _a\nctypes.CDLL(_a.__file__, ctypes.RTLD_GLOBAL)"),
    "promoted by name": (
        "libcore",
        f"ctypes.CDLL({CORE})\nctypes.CDLL('libcore.so', 256 | os.RTLD_NOLOAD)",
    ),
    "circular": (
        "_a",
        "from . import one",
        {"one.py": f"import pkg.two\n{SET}\nimport pkg._a", "two.py": "import pkg.one"},
    ),
}


@pytest.fixture(scope="module")
def natives(new_site):
    site = new_site()
    site.module("pkg/_a.so", SOURCE % (1, "a"), compiler="gcc")
    site.module("pkg/_b.so", SOURCE % (2, "b"), compiler="gcc")
    site.library("pkg/libcore.so", SOURCE % (3, "core"), compiler="gcc")
    return site


def package(site, natives, init, others=None):
    site.copy_from(natives).package("pkg", f"{HEAD}{textwrap.dedent(init)}\nfrom . import _b\n")
    for name, source in (others or {}).items():
        site.write(f"pkg/{name}", HEAD + textwrap.dedent(source))
    return site.wheel("pkg")


@pytest.mark.parametrize("name", CASES)
def test_the_plan_matches_a_real_import(site, natives, name):
    provider, *sources = CASES[name]
    wheel = package(site, natives, *sources)
    real = site.real_bindings("import pkg")
    assert real == ({("pkg/_b.so", "shared", f"pkg/{provider}.so")} if provider else set())
    assert predicted_bindings(wheel, "--import", "pkg") == real
    if provider:
        assert audit([wheel]).fails()
    elif name != "uncalled function":
        assert not audit([wheel]).fails()


@pytest.mark.parametrize(
    "init",
    [
        "sys.setdlopenflags(eval('2'))\nfrom . import _a",
        f"ctypes.CDLL({CORE}, mode=eval('0'))",
    ],
)
def test_an_unknown_mode_warns_and_is_never_an_error(site, natives, init):
    report = audit([package(site, natives, init)])
    assert site.real_bindings("import pkg") == set()
    assert verdicts(report) == {("unknown-load-mode", "warning"), ("mixed-copies", "warning")}


@pytest.mark.parametrize("condition", ["os.environ.get('DISPLAY')", "eval('0')"])
def test_an_undecided_condition_only_warns(site, natives, condition):
    report = audit([package(site, natives, f"if {condition}:\n    {SET}\nfrom . import _a")])
    assert verdicts(report) == {("mixed-copies", "warning")}


@pytest.mark.parametrize(
    "init",
    [
        f"if os.environ.get('FLAGS'):\n    {SET}\nfrom . import _a",
        "sys.setdlopenflags(int(os.environ.get('FLAGS', 2)))\nfrom . import _a",
        f"def f():\n    if 'FLAGS' not in os.environ:\n        return\n    {SET}\n"
        "f()\nimport pkg._a",
    ],
)
def test_what_needs_an_environment_variable_is_a_note_that_names_it(site, natives, init):
    report = audit([package(site, natives, init)])
    assert site.real_bindings("import pkg") == set()
    assert site.real_bindings("import os; os.environ['FLAGS'] = '258'; import pkg")
    assert verdicts(report) == set()
    assert "variable FLAGS" in only(report, "mixed-copies").doubts[0].condition


def test_an_order_that_an_ordinary_module_rules_out_is_no_error(site, natives):
    others = {"first.py": "from . import _a, _b", "last.py": f"ctypes.CDLL({CORE}, 256)"}
    wheel = package(site, natives, "from . import first, last", others)
    assert site.real_bindings("import pkg.last, pkg._a") == set()
    assert verdicts(audit([wheel])) == set()


def test_flags_that_leak_reach_other_packages(site, natives):
    site.copy_from(natives).package("leaky", HEAD + SET)
    assert site.real_bindings("import leaky, pkg._a, pkg._b")
    assert audit(site.wheels()).fails()
    assert not audit([site.wheel("pkg")]).fails()


def test_audited_code_never_runs(site, natives, tmp_path):
    marker = tmp_path / "ran"
    endless = "def f(x):\n    return f(x + x) + f(x)\nf('a')\nwhile True:\n    pass"
    wheel = package(site, natives, f"open({str(marker)!r}, 'w')\n{SET}\nimport pkg._a\n{endless}")
    assert audit([wheel]).fails()
    assert not marker.exists()
