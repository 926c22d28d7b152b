"""Whole reports. After a change that is meant, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
import re

import pytest

from tests.kit import ROOT, check
from tests.samples import SAMPLES, wheels_of


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.__name__)
def test_a_report_is_as_it_was(site, sample):
    wheels = wheels_of(site, sample, "pkg")
    names = [wheel.name for wheel in wheels]
    result = check(*names, "--also", "json=report.json", cwd=wheels[0].parent)
    notes = check(*names, "--verbose", cwd=wheels[0].parent).stdout
    data = (wheels[0].parent / "report.json").read_text()
    report = f"exit {result.returncode}\n{result.stdout}\n--verbose\n{notes}\n{data}"
    report = re.sub(r'(?<="file_size": )\d+', "0", report.replace(os.uname().machine, "MACHINE"))

    snapshot = ROOT / f"tests/data/reports/{sample.__name__}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(report)
    assert report == snapshot.read_text()
