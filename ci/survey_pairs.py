"""Install published frameworks with their extensions, import them, and compare with the audit."""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from uv import find_uv_bin

from packaging_tool import Finding, audit

PAIRS = Path(__file__).parent / "survey-lists/pairs.toml"
FAILURES = ("missing-dependency", "undefined-symbol", "outdated-abi")


def try_pair(pins: list[str], code: str, replacing: list[str]) -> tuple[bool, Finding | None]:
    """Whether the code runs, and the audit's worst finding about a load that fails."""
    with tempfile.TemporaryDirectory() as site:
        install = [find_uv_bin(), "pip", "install", "--quiet", "--only-binary=:all:"]
        install += ["--python", sys.executable, "--target", site]
        subprocess.run([*install, *pins], check=True)
        if replacing:
            subprocess.run([*install, "--no-deps", *replacing], check=True)
        command = [sys.executable, "-S", "-B", "-c", code]
        works = subprocess.run(command, cwd=site, capture_output=True).returncode == 0
        findings = audit([site]).findings
    failures = (each for each in findings if each.rule in FAILURES and each.severity != "note")
    return works, next(failures, None)


def survey(only: list[str]) -> list[str]:
    """Prints the table, and returns the disagreements."""
    print("| Installed | Its import | The audit |\n|---|---|---|")
    disagreements = []
    for pair in tomllib.loads(PAIRS.read_text())["pairs"]:
        pins, replacing = pair["install"], pair.get("then", [])
        if only and not any(pin.partition("=")[0] in only for pin in pins):
            continue
        works, finding = try_pair(pins, pair["run"], replacing)
        name = ", ".join([*pins, *replacing]).replace("==", " ")
        verdict = f"{finding.severity}: `{finding.rule}`" if finding else "no mismatch"
        print(f"| {name} | {'works' if works else 'fails'} | {verdict} |", flush=True)
        if works == bool(finding):
            disagreements.append(name)
    return disagreements
