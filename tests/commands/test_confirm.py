"""What `--confirm` sees decides the verdict."""

from tests import samples
from tests.kit import MANYLINUX, check_json


def outcomes(site, *flags):
    report = check_json(site.wheel("p", tag=MANYLINUX), *flags)
    return [
        (finding["severity"], (finding["confirmation"] or {}).get("status"))
        for finding in report["findings"]
        if finding["severity"] != "note"
    ]


def test_a_doubt_that_comes_true_is_an_error(site):
    samples.outside_library(site, "p")
    assert outcomes(site) == [("warning", None)]
    assert outcomes(site, "--confirm") == [("error", "confirmed")]


def test_a_predicted_abort_that_runs_cleanly_is_no_error(site):
    for name in "ab":
        site.module(f"p/_{name}.so", (samples.FLAGS % "x").replace(", abort()", ""))
    site.package("p", f"{samples.GLOBAL}from . import _a, _b\n")
    assert site.python("import p").returncode == 0
    assert outcomes(site) == [("error", None)]
    assert outcomes(site, "--confirm") == [("warning", "not-reproduced")]


def test_a_death_from_another_cause_confirms_nothing(site):
    samples.undefined_symbol(site, "p")
    site.package("p", "import os, random\nrandom.choice([os.abort])()\nfrom . import _m\n")
    assert outcomes(site, "--confirm") == [("error", "not-runnable")]
