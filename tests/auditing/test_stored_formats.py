"""The files in `data/` are as each format's first release wrote them. They must always open."""

import json
import shutil

import jsonschema
import pytest

from packaging_tool.commands.build.config import load_project
from tests.commands.build.projects import small_project
from tests.kit import ROOT, check_json, tool
from tests.stored import clashing_wheels

DATA = ROOT / "tests/data"


def stored(name):
    return json.loads((DATA / name).read_text())


@pytest.fixture(scope="module")
def wheels(new_site):
    return clashing_wheels(new_site())


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_baseline_still_suppresses_its_findings(wheels, version):
    rules = {one["rule"] for one in check_json(*wheels)["findings"] if one["severity"] == "error"}
    assert rules == {"registered-twice", "mixed-copies", "soname-clash"}
    report = check_json(*wheels, "--baseline", DATA / f"baseline-{version}.json")
    assert [one for one in report["findings"] if one["severity"] != "note"] == []


def test_a_baseline_entry_that_matches_nothing_gets_a_note(wheels):
    report = check_json(wheels[1], "--baseline", DATA / "baseline-1.json")
    stale = [one for one in report["findings"] if one["rule"] == "stale-baseline"]
    assert {one["severity"] for one in stale} == {"note"}


def test_a_report_has_all_that_the_first_had(wheels):
    old, new = stored("report-1.json"), check_json(*wheels)
    jsonschema.validate(new, stored("schema-1.json"))
    assert old.keys() <= new.keys()
    for key in ("findings", "copies", "checked"):
        assert old[key][0].keys() <= new[key][0].keys()


def test_the_first_statistics_are_added_to(tmp_path):
    project = small_project(tmp_path / "project")
    path = project.write("build/packaging-tool/statistics.json")
    shutil.copy(DATA / "statistics-1.json", path)
    assert tool("build", project.root).returncode == 0
    now = json.loads(path.read_text())["targets"]
    for name, before in stored("statistics-1.json")["targets"].items():
        counts = now[name]["built"], now[name]["up_to_date"]
        assert counts == (before["built"] + 1, before["up_to_date"])


def test_the_first_config_opens(tmp_path):
    root = shutil.copytree(ROOT / "extensions/native", tmp_path / "native").parent
    shutil.copy(DATA / "config-1.toml", root / "pyproject.toml")
    project = load_project(root)
    hosts = {one.name: one.host for one in project.registrations}
    assert hosts == {"dead-code": "compile", "graph-optimization": "auto"}
    assert list(project.settings.require) == ["graph-optimization"]
