"""What comes after a rule hides nothing, for any choice of the sample wheels."""

import random

import pytest

from packaging_tool import Severity, audit
from packaging_tool.auditing.audit import examined
from packaging_tool.auditing.baseline import read_baseline, write_baseline
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.reporting import report_of
from packaging_tool.auditing.request import Request
from packaging_tool.auditing.settings import Ignore, Settings
from packaging_tool.base import limits
from packaging_tool.rules import RULE_NAMES
from tests.samples import SAMPLES, wheels_of

SEEDS = range(8)


@pytest.fixture(scope="module")
def samples(new_site):
    """Each sample twice, so that two wheels also fail in the very same way."""
    return {
        name: wheels_of(new_site(), sample, name)
        for number, sample in enumerate(SAMPLES)
        for name in (f"a{number:02}", f"b{number:02}")
    }


def chosen(samples, seed):
    """Some twins, and one of them that the user accepts."""
    numbers = random.Random(seed).sample(range(len(SAMPLES)), 4)
    names = [f"{side}{number:02}" for number in numbers for side in "ab"]
    accepted, others = names[::2], names[1::2]
    return accepted, *([w for name in side for w in samples[name]] for side in (accepted, others))


def worst_of_each(report, wheels):
    """For each wheel, the severity at which it fails."""
    return {
        wheel.name: max(
            (finding.severity.rank for finding in report.findings if str(wheel) in finding.inputs),
            default=0,
        )
        for wheel in wheels
    }


def assert_nothing_hidden(report, others):
    alone = worst_of_each(audit(others), others)
    assert all(rank >= alone[name] for name, rank in worst_of_each(report, others).items())


@pytest.mark.parametrize("seed", SEEDS)
def test_an_ignore_for_one_wheel_hides_nothing_of_another(samples, seed):
    names, accepted, others = chosen(samples, seed)
    globs = tuple(f"{name}*" for name in names)
    ignores = tuple(Ignore(rule, "known", files=globs) for rule in RULE_NAMES)
    with examined(Request(paths=[*accepted, *others])) as examination:
        report = report_of(examination, Gate(Settings(ignores=ignores)))
    assert report.suppressed
    assert_nothing_hidden(report, others)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_baseline_of_one_wheel_hides_nothing_of_another(samples, seed, tmp_path):
    _, accepted, others = chosen(samples, seed)
    with examined(Request(paths=accepted)) as examination:
        write_baseline(tmp_path / "known.json", Gate().accepting(examination.problems).baseline)
        gate = Gate(baseline=read_baseline(tmp_path / "known.json"))
        assert not report_of(examination, gate).fails(Severity.WARNING)
    with examined(Request(paths=[*accepted, *others])) as examination:
        assert_nothing_hidden(report_of(examination, gate), others)


@pytest.mark.parametrize("seed", SEEDS)
def test_another_input_removes_no_problem(samples, seed):
    _, added, others = chosen(samples, seed)
    assert_nothing_hidden(audit([*others, *added]), others)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("value", [0, 1000])
def test_no_display_limit_changes_a_verdict(samples, seed, value, monkeypatch):
    _, *sides = chosen(samples, seed)
    wheels = [*sides[0], *sides[1]]
    before = worst_of_each(audit(wheels), wheels)
    for name in vars(limits):
        if name.startswith(("SHOWN_", "PICTURED_", "REORDERED_")):
            monkeypatch.setattr(limits, name, value)
    assert worst_of_each(audit(wheels), wheels) == before
