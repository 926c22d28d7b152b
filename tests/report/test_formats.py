import json
import re
from pathlib import Path

import jsonschema
import pytest
from sarif_pydantic import Sarif

from packaging_tool.auditing.settings import FORMATS
from tests.kit import ROOT, TAG, check, check_json, pack

HOSTILE = '::error::x\n::set-env name=A::b ##[error]\x1b[2J\u202e<img src=x>[a](b)`"]@me|%0A'


def test_json_follows_the_shipped_schema(aborting_wheel):
    schema = json.loads((ROOT / "packaging_tool/report/schema.json").read_text())
    report = check_json(aborting_wheel, "--confirm")
    jsonschema.validate(report, schema)
    assert (
        report["findings"][0].keys()
        == schema["properties"]["findings"]["items"]["properties"].keys()
    )


def test_sarif_has_the_standards_structure(aborting_wheel):
    (run,) = Sarif.model_validate_json(check(aborting_wheel, "--format=sarif").stdout).runs
    first = run.results[0]
    assert run.tool.driver.rules[first.rule_index].id == first.rule_id == "registered-twice"


@pytest.mark.parametrize("form", FORMATS)
def test_the_exit_status_is_the_same_in_every_format(mixing_wheels, form):
    assert check(*mixing_wheels, "--format", form).returncode == 1
    assert check(mixing_wheels[1], "--format", form).returncode == 0


def test_text_reads_like_a_compilers(aborting_wheel, mixing_wheels):
    lines = check(aborting_wheel).stdout.splitlines()
    assert lines[0].startswith("error[registered-twice]: `import pkg` aborts: option '")
    assert "llvm::cl::Option::addArgument() binds to pkg/_a.so" in lines[2]
    assert lines[3].startswith("  fix: ")
    clean = check(mixing_wheels[1]).stdout.splitlines()
    assert [line.split()[0] for line in clean] == ["Judged", "Checked"]


def test_annotations_come_worst_first(aborting_wheel):
    levels = re.findall(r"^::(\w+)", check(aborting_wheel, "--format=github").stdout, re.MULTILINE)
    assert levels == sorted(levels, key=["error", "warning", "notice"].index)
    assert {"error", "warning"} <= set(levels)


@pytest.mark.parametrize("form", FORMATS)
def test_names_from_a_wheel_stay_text(mixing, form):
    files = {f"{HOSTILE}.so": (mixing / "right/_b.so").read_bytes()}
    hostile = pack(Path(f"right-1-{TAG}.whl"), files)
    output = check(mixing.wheel("left"), hostile, "--format", form, "--verbose").stdout
    assert "img src" in output
    assert not re.search("[\x1b\u202e]|##\\[", output)
    commands = re.findall(r"^\s*::(.*?)::", output, re.MULTILINE)
    assert commands == (["warning title=mixed-copies"] if form == "github" else [])
    if form == "markdown":
        assert "```mermaid" in output
        assert not re.search(r'<img|\]\(|`"|@me', output)


def test_a_verbose_pass_says_what_is_not_modelled(mixing):
    result = check(mixing.wheel("right"), "--verbose")
    assert (result.returncode, "Not modelled: " in result.stdout) == (0, True)
