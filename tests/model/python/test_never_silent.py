"""Loads are composed from Python's constructs and run for real. No abort may pass in silence."""

import py_compile
import random
import textwrap

import pytest

from packaging_tool import Severity, audit
from tests.kit import verdicts

SOURCE = """
void abort(void);
int table[%d] = {%d};
__attribute__((constructor)) static void check(void) { if (table[0] != %d) abort(); }
"""
HEAD = "import contextlib, ctypes, functools, importlib, operator, os, pathlib, sys, threading\n"
PATHS = [
    "os.path.join(os.path.dirname(__file__), 'libcore.so')",
    "str(pathlib.Path(__file__).with_name('libcore.so'))",
    "__path__[0] + '/' + 'os.erocbil'[::-1]",
    "[os.path.join(__path__[0], n) for n in os.listdir(__path__[0]) if n.startswith('lib')][0]",
    "'%s/lib%s.so' % (__path__[0], b'core'.decode())",
]
MODES = [
    "ctypes.RTLD_GLOBAL",
    "getattr(os, 'RTLD_' + 'global'.upper())",
    "int('256')",
    "functools.reduce(operator.or_, [2, 256])",
    "{k: v for k, v in [('m', 256)]}['m']",
    "max(0, 256)",
    "(lambda *a: a[1])(0, 256)",
    "ctypes.RTLD_LOCAL",
]
LOADS = [
    "ctypes.CDLL({path}, {mode})",
    "ctypes.PyDLL(mode={mode}, name={path})",
    "functools.partial(ctypes.CDLL, mode={mode})({path})",
    "list(map(ctypes.CDLL, [{path}], [{mode}]))",
    "getattr(ctypes, 'CD' + 'LL')(*({path}, {mode}))",
    "sys.setdlopenflags({mode} | 2); importlib.import_module('pkg._a'); sys.setdlopenflags(2)",
    "flags = [0]; flags[0] |= {mode}; ctypes.CDLL({path}, flags.pop())",
]
# Each runs BODY once. N makes the names of nested ones differ.
WRAPPERS = [
    "def fN():\n    BODY\nfN()",
    "class CN:\n    BODY",
    "class CN:\n    def __init__(self):\n        BODY\nCN()",
    "class CN:\n    @property\n    def p(self):\n        BODY\nCN().p",
    "class CN:\n    def __add__(self, other):\n        BODY\nCN() + 1",
    "class CN:\n    def __init_subclass__(cls):\n        BODY\nclass DN(CN): pass",
    "try:\n    {}['k']\nexcept KeyError:\n    BODY",
    "try:\n    int('x')\nexcept ValueError:\n    BODY",
    "try:\n    pass\nfinally:\n    BODY",
    "for iN in range(2):\n    if iN:\n        BODY",
    "iN = 0\nwhile iN < 3:\n    iN += 1\n    if iN == 3:\n        BODY",
    "for iN in ():\n    pass\nelse:\n    BODY",
    "if os.getpid():\n    BODY",
    "match len(sys.argv):\n    case 1:\n        BODY",
    "def gN():\n    yield\n    BODY\nlist(gN())",
    "def fN(_):\n    BODY\nsorted([1], key=fN)",
    "def fN():\n    BODY\n{'k': fN}['k']()",
    "def dN(f):\n    BODY\n@dN\ndef fN(): pass",
    "@contextlib.contextmanager\ndef mN():\n    yield\n    BODY\nwith mN():\n    pass",
    "async def fN():\n    BODY\nimport asyncio\nasyncio.run(fN())",
    "def fN():\n    BODY\ntN = threading.Thread(target=fN)\ntN.start()\ntN.join()",
]


@pytest.fixture(scope="module")
def package(new_site):
    site = new_site()
    site.library("pkg/libcore.so", SOURCE % (1, 1, 1), compiler="gcc")
    site.module("pkg/_a.so", "", needs=["pkg/libcore.so"], compiler="gcc")
    site.module("pkg/_b.so", SOURCE % (2, 2, 2), compiler="gcc")
    return site


def composed(chance):
    code = chance.choice(LOADS).format(path=chance.choice(PATHS), mode=chance.choice(MODES))
    if chance.random() < 0.1:
        code = f"exec({code!r})"
    for number in range(chance.randint(0, 3)):
        before, _, after = chance.choice(WRAPPERS).replace("N", str(number)).partition("BODY")
        head, _, indent = before.rpartition("\n")
        code = f"{head}\n{textwrap.indent(code, indent)}{after}"
    padding = "# Long modules are read with less care than short ones.\n" * chance.choice((0, 50))
    return f"{HEAD}{padding}{code}\nfrom . import _b\n"


@pytest.mark.parametrize("seed", range(4))
def test_no_abort_passes_and_no_error_is_false(package, seed):
    chance, aborts = random.Random(seed), 0
    for _ in range(40):
        package.package("pkg", source := composed(chance))
        real, report = package.python("import pkg"), audit([package.root])
        assert real.returncode <= 0, source + real.stderr
        aborts += bool(real.returncode)
        if real.returncode:
            assert report.fails(Severity.WARNING), source
        else:
            assert not report.fails(), source
    assert 20 < aborts < 40


LOAD = f"{HEAD}ctypes.CDLL({PATHS[0]}, ctypes.RTLD_GLOBAL)\nfrom . import _b\n"


@pytest.mark.parametrize(
    "line", ["type X = int", "def f[T](x: T): pass", 'x = t"{os}"', "lazy import re"]
)
def test_source_of_other_pythons_is_read(package, line):
    package.package("pkg", LOAD)
    assert package.python("import pkg").returncode < 0
    package.package("pkg", f"{LOAD}{line}\n")
    assert verdicts(audit([package.root])) == {("mixed-copies", "error")}


def test_bytecode_alone_is_assumed_to_do_the_worst(package, site):
    source = site.copy_from(package).write("pkg/__init__.py", LOAD)
    py_compile.compile(source, source.with_suffix(".pyc"))
    source.unlink()
    assert site.python("import pkg").returncode < 0
    assert ("incomplete-analysis", "warning") in verdicts(audit([site.root]))


@pytest.mark.parametrize("runs_it", [False, True])
def test_a_load_in_a_docstring_counts_only_if_it_is_run(package, runs_it):
    load = f"ctypes.CDLL({PATHS[0]}, ctypes.RTLD_GLOBAL)"
    function = f'def example():\n    """{load}  # {"long " * 80}"""\n    return 1\n'
    use = "exec(example.__doc__)" if runs_it else "example()"
    package.package("pkg", f"{HEAD}{function}{use}\nfrom . import _b\n")
    assert (package.python("import pkg").returncode < 0) == runs_it
    assert audit([package.root]).fails(Severity.WARNING) == runs_it
