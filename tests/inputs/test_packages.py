"""Packages by name are judged as their wheels are, and none of their code runs."""

import functools
import html
import http.server
import threading

import pytest

from packaging_tool import PackagingToolError, audit
from tests.index import LOAD, PLATFORM, with_requirements
from tests.kit import check, check_json, only, verdicts

CLASH = {("soname-clash", "error")}


def test_the_verdict_is_that_of_the_wheels_and_of_the_loader(index, site):
    by_name = audit(packages=["app"], index=index.options())
    by_path = audit([index.alpha, index.beta[4]])
    assert verdicts(by_name, "error") == CLASH
    assert [(f.message, f.files) for f in by_name.findings] == [
        (f.message, f.files) for f in by_path.findings
    ]
    assert by_name.packages == ("alpha==1", "app==1", "beta==4")
    assert (
        "undefined symbol"
        in site.install(index.alpha, index.beta[4]).python("import alpha, beta").stderr
    )
    assert not audit(packages=["app", "beta<3"], index=index.options()).fails()


def test_every_report_lists_the_versions(index):
    assert check_json("--package", "app", *index.flags)["packages"] == [
        "alpha==1",
        "app==1",
        "beta==4",
    ]
    for form in "text", "markdown", "github":
        assert "beta==4" in html.unescape(
            check("--package", "app", "--format", form, *index.flags).stdout
        )


def test_a_fetched_wheel_is_not_judged_by_this_machines_libraries(index, site):
    site.module("needy/_m.so", "", "-Wl,--no-as-needed", "-lzstd")
    site.package("needy", "from . import _m")
    wheel = site.wheel("needy", tag=f"py3-none-{PLATFORM}")
    wheel = wheel.rename(index.folder / wheel.name)
    found = verdicts(audit(packages=["needy"], index=index.options()))
    assert ("missing-dependency", "warning") in found
    assert found == verdicts(audit([wheel]))


def test_confirm_loads_what_was_fetched(index):
    findings = check_json("--package", "app", "--confirm", *index.flags)["findings"]
    assert findings[0]["confirmation"]["status"] == "confirmed"


def test_requirements_as_people_save_them(index, site):
    site.write("base.txt", "Alpha  # the solver\n")
    file = site.write("requirements.txt", "\ufeff-r base.txt\r\n\r\nBETA >= 3\r\n")
    assert verdicts(audit(requirements=[file], index=index.options()), "error") == CLASH


def test_a_lock_with_a_source_package(index):
    lock = index.lock(index.alpha, index.beta[3], index.sdist("legacy"))
    report = audit(requirements=[lock], index=index.options())
    assert verdicts(report) == CLASH | {("incomplete-analysis", "warning")}
    assert report.packages == ("alpha==1", "beta==3")
    assert not index.was_built.exists()


def test_a_wrong_hash_is_refused(index):
    lock = index.lock(index.alpha)
    with_requirements(index.alpha, ["beta"])
    result = check("-r", lock, "--no-index")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "alpha" in result.stderr
    assert "ash mismatch" in result.stderr


def test_a_package_without_a_wheel_is_reported(index):
    index.sdist("legacy")
    report = audit(packages=["app", "legacy"], index=index.options())
    assert only(report, "incomplete-analysis").names == ("legacy",)
    assert report.fails()
    assert not index.was_built.exists()


@pytest.mark.parametrize(
    "line", ["-e {project}", "{project}", "--no-binary legacy\nlegacy", "{sdist}"]
)
def test_no_requirement_makes_it_build(index, site, line):
    site.write("project/setup.py", index.setup_script("project"))
    file = site.write("r.txt", line.format(project=site / "project", sdist=index.sdist("legacy")))
    result = check("-r", file, "--fail-on=warning", *index.flags)
    assert not index.was_built.exists()
    assert result.returncode
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--package", "gamma"], "gamma"),
        (["--package", "alpha>>1"], "alpha>>1"),
        (["--package=--python=x"], "is not a requirement"),
        (["-r", "absent.txt"], "absent.txt"),
        (["-r", "/dev/null"], "names no package"),
        (["--package", "alpha", "--python-version", "three"], "three"),
        (["--package", "alpha", "--platform", "win_amd64"], "win_amd64"),
        (["--package", "alpha", "--with", "torch"], "use --with-package"),
        (["--with-package", "alpha"], "no wheel, folder, library or package"),
    ],
)
def test_what_cannot_be_had_is_named_in_one_line(index, arguments, named):
    result = check(*arguments, *index.flags)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert named in result.stderr


def test_credentials_are_used_and_never_shown(index, monkeypatch):
    seen = []

    class Failing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_error(500)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with http.server.HTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://token:secret@127.0.0.1:{server.server_port}/simple"
        result = check("--package", "alpha", "--index-url", url, "--debug")
        server.shutdown()
    assert result.returncode == 2
    assert any(seen)
    assert f"127.0.0.1:{server.server_port}" in result.stderr
    assert "secret" not in result.stderr
    assert "token" not in result.stderr


def test_markers_and_wheels_follow_the_target(index):
    index.wheel("newer", "1", requires=["alpha", "beta; python_version >= '3.13'"])
    assert audit(packages=["newer"], index=index.options(python_version="3.13")).fails()
    assert not audit(packages=["newer"], index=index.options(python_version="3.12")).fails()
    elsewhere = audit(packages=["alpha"], index=index.options(platform="musllinux_1_2_x86_64"))
    assert "has no wheel for" in only(elsewhere, "incomplete-analysis").message


def test_each_wheel_of_a_matrix_meets_its_own_neighbours(index):
    index.wheel("friend", "1", requires=["beta==2; python_version >= '3.13'"])
    matrix = [
        index.wheel("mine", "1", "libbeta.so.2", folder="dist", tag=f"{python}-none-{PLATFORM}")
        for python in ("cp312", "cp313")
    ]
    report = audit(matrix, with_packages=["friend"], index=index.options())
    labels = only(report, "soname-clash").inputs
    assert [str(wheel) in labels for wheel in matrix] == [False, True]


def test_a_clash_among_neighbours_is_not_reported(index):
    mine = index.wheel("mine", "1", "libmine.so.1", folder="dist")
    assert not verdicts(audit([mine], with_packages=["app"], index=index.options()))


@pytest.mark.parametrize(
    "tag", ["py3-none-manylinux_2_28_s390x", f"cp314-cp314t-{PLATFORM}", "pp311-none-linux_i686"]
)
def test_any_python_and_machine_gets_its_dependencies(index, tag):
    index.wheel("pure", "1")
    mine = index.wheel("mine", "1", requires=["pure"], folder="dist", tag=tag)
    report = audit([mine], with_dependencies=True, index=index.options())
    assert report.packages == ("pure==1",)
    assert "incomplete-analysis" not in {finding.rule for finding in report.findings}


def test_the_advice_for_an_absent_dependency_settles_the_doubt(index, site):
    site.library("libshared.so.1", "void added_later() {}")
    user = "void added_later(); void use() { added_later(); }"
    site.library("plugin/libuser.so", user, site / "libshared.so.1")
    site.package("plugin", "import alpha\n" + LOAD)
    wheel = with_requirements(site.wheel("plugin"), ["alpha", "unknown; extra == 'test'"])
    assert "--with-dependencies" in only(audit([wheel]), "missing-dependency").fix
    config = site.write("config.toml", "[tool.packaging-tool]\nwith-dependencies = true")
    assert "error[undefined-symbol]" in check(wheel, "--config", config, *index.flags).stdout
    assert "undefined symbol" in site.install(index.alpha).python("import plugin").stderr


def test_it_works_where_uv_is_told_to_keep_no_cache(index, monkeypatch):
    monkeypatch.setenv("UV_NO_CACHE", "1")
    assert audit(packages=["app"], index=index.options()).fails()


def test_nothing_at_all_is_refused():
    with pytest.raises(PackagingToolError, match="was given"):
        audit()


def test_a_wheel_that_is_not_cached_is_not_said_to_be_missing(index):
    index.sdist("gamma")
    index.wheel("gamma", "2")
    index.wheel("gamma", "3")
    (index.root / "simple").mkdir()
    index.folder.rename(index.root / "simple/gamma")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=index.root)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ["--index-url", f"http://127.0.0.1:{server.server_port}/simple"]
        assert check("--package", "gamma==3", *flags).returncode == 0
        server.shutdown()
    assert check("--package", "gamma==3", "--offline", *flags).returncode == 0
    result = check("--package", "gamma<3", "--offline", *flags)
    assert (result.returncode, "to be downloaded" in result.stderr) == (2, True)
