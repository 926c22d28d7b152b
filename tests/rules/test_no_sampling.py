"""No verdict rests on a sample of the files, on their names or on the order of the arguments."""

import random
import re
import shutil

import pytest

from packaging_tool import audit
from tests.kit import SCRIPTS, Site, succeed, verdicts

TABLE = """#include <stdlib.h>
int table[%d] = {%d};
__attribute__((constructor)) static void check(void) { if (table[0] != %d) abort(); }
"""
OPERATIONS = """static int run() { return 1; }
struct Ops { int (*run)(); }; inline Ops ops = {%s};
extern "C" int work() { return %s; }
"""
HOLLOW, FILLED = OPERATIONS % ("nullptr", "!ops.run"), OPERATIONS % ("run", "ops.run()")


def opening(name, mode="ctypes.RTLD_LOCAL"):
    path = f"os.path.dirname(__file__) + '/{name}'"
    return f"import ctypes, os\nlibrary = ctypes.CDLL({path}, {mode})\n"


def table(size):
    return TABLE % (size, size, size)


@pytest.mark.parametrize("odd", [0, 7])
def test_the_one_exporter_with_another_layout_is_found_among_many(site, odd):
    site.package("pkg")
    for number in range(8):
        site.library(f"pkg/lib{number}.so", table(8 if number == odd else 2), compiler="gcc")
        site.write(f"pkg/m{number}.py", opening(f"lib{number}.so", "ctypes.RTLD_GLOBAL"))
    site.library("user/libuser.so", table(2), compiler="gcc")
    site.package("user", opening("libuser.so"))
    assert site.python(f"import pkg.m{odd}, user").returncode
    report = audit([site.root])
    errors = [finding for finding in report.findings if finding.severity == "error"]
    assert any({f"pkg/lib{odd}.so", "user/libuser.so"} <= {*error.files} for error in errors)


@pytest.mark.parametrize("filled", ["aa", "bb"])
def test_a_unique_table_counts_whichever_file_fills_it(site, filled):
    for name in ("aa", "bb"):
        site.library(f"{name}/lib{name}.so", FILLED if name == filled else HOLLOW)
        site.package(name, opening(f"lib{name}.so") + "library.work()")
    assert any(site.python(f"import {order}").returncode for order in ("aa, bb", "bb, aa"))
    assert verdicts(audit(site.wheels())) == {("shared-unique", "error")}


@pytest.mark.parametrize(("second", "patched"), [(2, False), (1, False), (1, True)])
def test_builds_without_ids_are_told_apart_by_their_private_data(site, second, patched):
    helper = "static volatile int format = %d; int get(void) { return format; }"
    user = "int get(void); int work(void) { return get(); }"
    for name, value in (("aa", 1), ("bb", second)):
        site.library(f"{name}/libhelper.so", helper % value, "-Wl,--build-id=none", compiler="gcc")
        site.library(
            f"{name}/libuser{name}.so", user, needs=[f"{name}/libhelper.so"], compiler="gcc"
        )
        site.package(name, opening(f"libuser{name}.so") + f"assert library.work() == {value}")
    if patched:
        succeed("strip", site / "bb/libhelper.so")
        succeed(
            SCRIPTS / "patchelf", "--set-rpath", "$ORIGIN/" + "x" * 999, site / "bb/libhelper.so"
        )
    fails = bool(site.python("import aa, bb").returncode)
    assert fails == (second == 2)
    assert verdicts(audit(site.wheels())) == ({("soname-clash", "warning")} if fails else set())


@pytest.mark.parametrize("writer", ["pkg/deep/down", "other"])
def test_a_mode_may_be_set_from_anywhere(site, writer):
    site.library("pkg/liba.so", table(2), compiler="gcc")
    site.write("pkg/config.py", "MODE = 0")
    site.write("pkg/load.py", "from . import config\n" + opening("liba.so", "config.MODE"))
    site.package("pkg")
    site.library("user/libuser.so", table(4), compiler="gcc")
    site.package("user", opening("libuser.so"))
    site.package(writer, "from pkg import config\nconfig.MODE = 256")
    assert site.python(f"import {writer.replace('/', '.')}, pkg.load, user").returncode
    assert ("mixed-copies", "warning") in verdicts(audit(site.wheels()))


def test_a_severity_does_not_depend_on_the_size_of_unrelated_source(site):
    padding = "".join(f"def unrelated{number}():\n    return {number}\n" for number in range(9000))
    site.library("pkg/liba.so", table(2), compiler="gcc")
    site.write("pkg/config.py", padding + "def mode(): return 256\nMODE = mode()")
    helper = (
        "import ctypes, os\ndef load(mode): ctypes.CDLL(os.path.dirname(__file__) + "
        "'/liba.so', mode)"
    )
    site.write("pkg/helper.py", helper)
    site.package("pkg", padding + "from . import config, helper\nhelper.load(config.MODE)")
    site.library("user/libuser.so", table(4), compiler="gcc")
    site.package("user", opening("libuser.so"))
    assert site.python("import pkg, user").returncode
    assert verdicts(audit(site.wheels())) == {("mixed-copies", "error")}


def test_an_object_that_holds_its_own_bound_method_can_escape(site):
    site.library("pkg/liba.so")
    code = "class C:\n    def m(self): pass\nc = C()\nc.bound = c.m\n"
    site.package("pkg", opening("liba.so") + code + "library.keep = [c].count(c)\nid(map(c, []))")
    assert site.python("import pkg").returncode == 0
    assert audit(site.wheels()).findings == ()


@pytest.fixture(scope="module")
def parts(new_site):
    site = new_site()
    sources = [(table(2), "gcc"), (table(4), "gcc"), (HOLLOW, "g++"), (FILLED, "g++")]
    objects = [site.object(source, compiler=compiler) for source, compiler in sources]
    return [site.link(f"{n}.so", [unit], "-shared") for n, unit in enumerate(objects)]


@pytest.mark.parametrize("seed", range(30))
def test_shuffling_arguments_and_renaming_files_changes_no_finding(tmp_path, parts, seed):
    chance = random.Random(seed)
    files = [(chance.randrange(3), chance.choice(parts), chance.choice([0, 256])) for _ in range(9)]

    def findings(attempt):
        site = Site(tmp_path / str(attempt) / "site")
        packages = [f"p{n}" for n in chance.sample(range(10, 99), 3)]
        modules = [f"m{n}" for n in chance.sample(range(10, 99), len(files))]
        for module, (package, part, mode) in zip(modules, files, strict=True):
            site.package(packages[package])
            shutil.copy(part, site / f"{packages[package]}/lib{module}.so")
            site.write(f"{packages[package]}/{module}.py", opening(f"lib{module}.so", mode))
        wheels = site.wheels()
        reports = [audit(order).findings for order in (wheels, chance.sample(wheels, len(wheels)))]
        assert reports[0] == reports[1]
        numbers = {name: n for names in (packages, modules) for n, name in enumerate(names)}
        found = {}
        for finding in reports[0]:
            places = [re.findall(r"[pm]\d\d", file) for file in finding.files]
            key = finding.rule, finding.severity, frozenset(numbers[place[0]] for place in places)
            found.setdefault(key, set()).update(numbers[place[1]] for place in places)
        return {key: named for key, named in found.items() if key[1] != "note"}

    attempts = list(map(findings, range(3)))
    assert attempts[0] == attempts[1] == attempts[2]
