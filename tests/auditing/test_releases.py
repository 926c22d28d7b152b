"""A release beside the last one."""

import pytest

from packaging_tool import Import, audit
from tests.index import PLATFORM
from tests.kit import Site, only, tool, verdicts


def test_only_what_is_new_is_reported(index):
    def beside_alpha(last):
        return audit([index.beta[4]], neighbours=[index.alpha], against=[last])

    assert not verdicts(beside_alpha(index.beta[3]))
    assert beside_alpha(index.beta[3]).suppressed
    assert beside_alpha(index.beta[2]).fails()


def test_wheels_are_paired_by_python(index):
    def build(version, python, soname):
        return index.wheel("mine", version, soname, folder=version, tag=f"{python}-none-{PLATFORM}")

    last = [build("1", "cp312", "libshared.so.1"), build("1", "cp313", "libmine.so.1")]
    for python, fails in ("cp312", False), ("cp313", True), ("cp314", True):
        new = build("2", python, "libshared.so.1")
        report = audit([new], neighbours=[index.alpha], against=last)
        assert report.fails() == fails
    assert "has no build" in only(report, "incomplete-analysis").message


def test_a_lost_export_breaks_a_real_user(index, site):
    index.wheel("core", "1", "libcore.so.1", more='extern "C" void dropped() {}')
    new = index.wheel("core", "2", "libcore.so.1", folder="dist")
    finding = only(
        audit([new], against_packages=["core"], index=index.options()), "changed-interface"
    )
    assert (finding.severity, finding.names) == ("warning", ("dropped",))
    user = 'extern "C" void dropped(); void use() { dropped(); }'
    site.install(new).module(
        "m.so", user, index.root / "core-1/libcore.so.1", "-Wl,-rpath,$ORIGIN/core"
    )
    assert "undefined symbol: dropped" in site.python("import m").stderr


@pytest.mark.parametrize(
    ("source", "soname"),
    [
        ("template <class T> T twice(T x) { return x + x; } template int twice(int);", "libc1.so"),
        ("namespace llvm { void linkedIn() {} }", "libc1.so"),
        ("void dropped() {}", "libc2.so"),
    ],
    ids=["template", "a library that was linked in", "new SONAME"],
)
def test_what_is_no_loss_of_api(index, source, soname):
    last = index.wheel("core", "1", "libc1.so", more=source)
    report = audit([index.wheel("core", "2", soname)], against=[last])
    assert "changed-interface" not in {finding.rule for finding in report.findings}


def test_an_export_may_move_to_a_library_that_is_needed(tmp_path):
    old, new = Site(tmp_path / "old/site"), Site(tmp_path / "new/site")
    old.library("core/libcore.so", "void moved() {}")
    new.library("core/libpart.so", "void moved() {}")
    new.library("core/libcore.so", needs=["core/libpart.so"])
    assert not verdicts(audit(new.wheels(), against=old.wheels()))


def test_a_risen_glibc_is_a_note(index):
    newer = PLATFORM.replace("2_17", "2_28")
    new = index.wheel("alpha", "2", "libshared.so.1", tag=f"py3-none-{newer}")
    finding = only(audit([new], against=[index.alpha]), "changed-interface")
    assert finding.severity == "note"
    assert "from 2.17 to 2.28" in finding.message


def test_both_releases_may_be_given_by_name(index):
    def since(last):
        return audit(packages=["alpha", "beta==4"], against_packages=[last], index=index.options())

    assert (since("beta==3").fails(), since("beta==2").fails()) == (False, True)


def lost_between(tmp_path, build_old, build_new):
    old, new = Site(tmp_path / "old/site"), Site(tmp_path / "new/site")
    build_old(old)
    build_new(new)
    report = audit(new.wheels(), against=old.wheels())
    return [name for f in report.findings if f.rule == "changed-interface" for name in f.names]


@pytest.mark.parametrize(
    ("name", "source", "flags", "lost"),
    [
        ("libcore.so", "void dropped() {}", [], ["_Z7droppedv"]),
        ("libcore.so", 'extern "C" __attribute__((weak)) void dropped() {}', [], ["dropped"]),
        ("libLLVM.so", "namespace llvm { void dropped() {} }", [], ["_ZN4llvm7droppedEv"]),
        ("libcore.so", "", ["-Wl,--defsym,_edata=0,--export-dynamic-symbol,_edata"], []),
    ],
)
def test_which_exports_are_api(tmp_path, name, source, flags, lost):
    def old(site):
        site.library(f"p/{name}", source, *flags)

    assert lost_between(tmp_path, old, lambda site: site.library(f"p/{name}")) == lost


def test_a_module_has_no_interface_to_link_against(tmp_path):
    def old(site):
        site.module("p/_m.so", "void dropped() {}")

    assert lost_between(tmp_path, old, lambda site: site.module("p/_m.so")) == []


@pytest.mark.parametrize(("script", "breaks"), [("V2 { *; };", True), ("V1 { *; };", False)])
def test_an_export_that_moves_to_another_version_is_lost(tmp_path, site, script, breaks):
    def release(script):
        return lambda site: site.library("p/libcore.so", "void f() {}", site.script(script))

    release("V1 { *; };")(site)
    site.module("m.so", "void f(); void (*kept)() = f;", needs=["p/libcore.so"])
    release(script)(site)
    assert bool(site.python("import m").returncode) == breaks
    assert lost_between(tmp_path, release("V1 { *; };"), release(script)) == ["_Z1fv"] * breaks


def test_a_stated_module_may_be_new(tmp_path):
    old, new = Site(tmp_path / "old/site"), Site(tmp_path / "new/site")
    old.module("p/_old.so")
    new.module("p/_new.so", "void absent(); void (*kept)() = absent;")
    assert new.python("import p._new").returncode
    assert audit(new.wheels(), against=old.wheels(), sequence=[Import("p._new")]).fails()


@pytest.mark.parametrize("kind", ["program", "no SONAME", "unversioned"])
def test_what_nobody_loses(tmp_path, kind):
    def release(source, *flags):
        def build(site):
            objects = [site.object(source + "int main() {}")]
            if kind == "program":
                site.link("p/tool", objects, "-rdynamic", "-Wl,-soname,tool")
            elif kind == "no SONAME":
                site.link("p/libx.so", objects, "-shared")
            else:
                site.library("p/libx.so", "void f() {}", *map(site.script, flags))

        return build

    assert lost_between(tmp_path, release("void f() {}", "V1 { *; };"), release("")) == []


def test_what_fix_hid_is_not_lost(tmp_path, site):
    for package, size in ("a", 2), ("b", 8):
        source = f"int table[{size}]; int *get_{package}(void) {{ return table; }}"
        site.library(f"{package}/lib{package}.so", source, compiler="gcc")
        site.module(f"{package}/_m.so", needs=[f"{package}/lib{package}.so"])
        site.importing(package, is_global=package == "a")
    last = site.wheels()
    assert tool("fix", *last, "--out", tmp_path / "fixed").returncode == 0
    assert not verdicts(audit(sorted((tmp_path / "fixed").iterdir()), against=last))


@pytest.mark.parametrize(("last", "severity"), [("mine", "note"), ("other", "warning")])
def test_a_build_without_a_partner_is_a_mistake_only_for_another_project(index, last, severity):
    def build(name, version, minor):
        tag = f"cp3{minor}-none-{PLATFORM}"
        return index.wheel(name, version, "libmine.so.1", folder=version, tag=tag)

    report = audit([build("mine", "2", 13)], against=[build(last, "1", 12)])
    assert only(report, "incomplete-analysis").severity == severity


def test_a_release_is_never_compared_with_itself(index):
    report = audit([index.beta[4]], against_packages=["beta"], index=index.options())
    assert "beta" in report.compared_with[0]
    assert "3" in report.compared_with[0]
    first = audit([index.alpha], against_packages=["alpha"], index=index.options())
    assert (first.compared_with, verdicts(first)) == ((), set())


def matrix(tmp_path, version, lacking=(), minors=(11, 12, 13)):
    """A package that does without its module if that was not built."""
    for minor in minors:
        site = Site(tmp_path / version / str(minor))
        site.module("p/_core.so")
        if minor not in lacking:
            site.module("p/_fast.so")
        site.package("p", "from . import _core\ntry: from . import _fast\nexcept ImportError: pass")
        yield site.wheel("p", version, f"cp3{minor}-cp3{minor}-{PLATFORM}")


def test_a_module_that_one_wheel_lacks(tmp_path):
    wheels = list(matrix(tmp_path, "2", lacking=[12]))
    (finding,) = [each for each in audit(wheels).findings if each.severity == "warning"]
    assert (finding.names, finding.inputs) == (("p._fast",), (str(wheels[1]),))
    alone = audit(wheels[1:2], against=list(matrix(tmp_path, "1")))
    assert ("changed-interface", "warning") in verdicts(alone)


def test_a_clean_matrix_is_a_small_table_that_names_a_dropped_build(tmp_path):
    last = [f"--against={wheel}" for wheel in matrix(tmp_path, "1")]
    result = tool("check", "--verbose", *matrix(tmp_path, "2", minors=(12, 13)), *last)
    assert "had a wheel for cp311" in result.stdout
    assert ["p", "2", "cp312", "cp313"] in map(str.split, result.stdout.splitlines())
