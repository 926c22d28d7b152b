import json
from pathlib import Path

import pytest

from tests.kit import check, check_json, pack
from tests.samples import UNDEFINED, one_soname_twice

IGNORE = '[[tool.packaging-tool.ignore]]\nrule = "mixed-copies"\nreason = "known"\n'


def configure(text, name="pyproject.toml"):
    Path(name).write_bytes(text.encode())


def test_severities_can_move_and_flags_win(mixing_wheels):
    configure('[tool.packaging-tool]\nseverity.mixed-copies = "warning"')
    assert check(*mixing_wheels).returncode == 0
    configure(
        '[tool.packaging-tool]\nfail-on = "warning"\nseverity.mixed-copies = "warning"',
        "other.toml",
    )
    assert check(*mixing_wheels, "--config", "other.toml").returncode == 1
    assert check(*mixing_wheels, "--config", "other.toml", "--fail-on", "error").returncode == 0


def test_neighbours_from_the_config(mixing_wheels):
    configure(f'[tool.packaging-tool]\nwith = ["{mixing_wheels[0]}"]\nformat = "github"')
    assert check(mixing_wheels[1]).stdout.startswith("::error")


@pytest.mark.parametrize(
    ("globs", "matches"),
    [("", True), ('files = ["right/*"]', True), ('names = ["tiny_*"]', True),
     ('files = ["other/*"]', False), ('files = ["right/*"]\nnames = ["other"]', False)],
)  # fmt: skip
def test_ignores(mixing_wheels, globs, matches):
    configure(IGNORE + globs)
    result = check(*mixing_wheels)
    assert (result.returncode == 0, "1 suppressed" in result.stdout) == (matches, matches)
    assert ("unused-ignore" in result.stdout) != matches


def test_a_config_as_windows_saves_it(mixing_wheels):
    configure("\ufeff" + IGNORE.replace("\n", "\r\n"))
    assert check(*mixing_wheels).returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[tool.packaging-tool]\nfail_on = "error"', "did you mean 'fail-on'"),
        ('[tool.packaging-tool]\nseverity.mixed-copy = "note"', "did you mean 'mixed-copies'"),
        ('[tool.packaging-tool]\nseverity.mixed-copies = "warn"', "did you mean 'warning'"),
        (IGNORE.replace("mixed-copies", "soname-clsh"), "did you mean 'soname-clash'"),
        (IGNORE.replace('reason = "known"', ""), "ignore[0].reason: is required"),
        (IGNORE + 'files = "x"', "must be a list"),
        ("[tool", "invalid TOML"),
    ],
)
def test_bad_settings_are_refused(mixing_wheels, text, message):
    configure(text)
    result = check(*mixing_wheels)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def release(mixing, version, python, suffix, extra=()):
    wheels = []
    for name, module in (("left", "_a"), ("right", "_b"), *extra):
        data = (mixing / ("left/_a.so" if module == "_a" else "right/_b.so")).read_bytes()
        init = (mixing / ("left" if module == "_a" else "right") / "__init__.py").read_bytes()
        files = {
            f"{name}/{module}.cpython-{python}-x86_64-linux-gnu.so": data,
            f"{name}/__init__.py": init,
        }
        files[f"{name}.libs/libcopy-{suffix}"] = data
        wheels.append(pack(Path(f"{name}-{version}-cp{python}-cp{python}-linux_x86_64.whl"), files))
    return wheels


def test_a_baseline_holds_across_releases_and_fails_only_on_news(mixing):
    old = release(mixing, "1.0", "311", "0123abcd.so.1.2")
    new = release(mixing, "2.0", "313", "89abcdef.so.1.3")
    assert check(*old, "--write-baseline", "known.json").returncode == 0
    assert check(*new, "--write-baseline", "again.json").returncode == 0
    assert Path("known.json").read_text() == Path("again.json").read_text()
    assert check_json(*new, "--baseline", "known.json")["findings"] == []
    more = release(mixing, "2.0", "313", "89abcdef.so.1.3", [("third", "_b")])
    assert check(*more, "--baseline", "known.json").returncode == 1

    def fingerprints(wheels):
        results = json.loads(check(*wheels, "--format=sarif").stdout)["runs"][0]["results"]
        return [result["partialFingerprints"] for result in results]

    assert fingerprints(old) == fingerprints(new) != []


@pytest.mark.parametrize(("severity", "status"), [("error", 0), ("warning", 1)])
def test_a_version_1_baseline(mixing_wheels, severity, status):
    entry = {"rule": "mixed-copies", "subject": "", "files": ["left/_a.so", "right/_b.so"]}
    configure(
        json.dumps({"version": 1, "findings": [entry | {"severity": severity}]}), "known.json"
    )
    assert check(*mixing_wheels, "--baseline", "known.json").returncode == status


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "findings": [3]}'])
def test_a_bad_baseline_is_refused(mixing_wheels, text):
    configure(text, "known.json")
    result = check(*mixing_wheels, "--baseline", "known.json")
    assert (result.returncode, "known.json" in result.stderr) == (2, True)


def test_a_baseline_does_not_hide_a_second_undefined_symbol(site):
    site.module("p/_m.so", UNDEFINED)
    site.importing("p")
    assert check(site.wheel("p"), "--write-baseline", "known.json").returncode == 0
    site.module("p/_m.so", UNDEFINED + "int lost(); int more() { return lost(); }")
    (finding,) = check_json(site.wheel("p"), "--baseline", "known.json")["findings"]
    assert (finding["severity"], finding["names"]) == ("error", ["_Z4lostv"])


def test_a_file_that_only_suffers_is_no_part_of_a_known_problem(site):
    one_soname_twice(site, "p")
    assert check(*site.wheels(), "--write-baseline", "known.json").returncode == 0
    source = 'extern "C" int new_call(); int use() { return new_call(); }'
    site.module("p_new/_more.so", source, needs=["p_new/libp.so.1"])
    assert site.python("import p_old, p_new._more").returncode
    assert check(*site.wheels(), "--baseline", "known.json").returncode == 0
