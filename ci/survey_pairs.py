"""Install published frameworks with their extensions, import them, and compare with the audit."""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from uv import find_uv_bin

from packaging_tool import audit

PAIRS = Path(__file__).parent / "survey-lists/pairs.toml"


def try_pair(pins: list[str], code: str, replacing: list[str]) -> tuple[bool, str]:
    """Whether the code runs, and the rule of the audit's first error."""
    with tempfile.TemporaryDirectory() as site:
        install = [find_uv_bin(), "pip", "install", "--quiet", "--only-binary=:all:"]
        install += ["--python", sys.executable, "--target", site]
        subprocess.run([*install, *pins], check=True)
        if replacing:
            subprocess.run([*install, "--no-deps", *replacing], check=True)
        command = [sys.executable, "-S", "-B", "-c", code]
        works = subprocess.run(command, cwd=site, capture_output=True).returncode == 0
        errors = [each.rule for each in audit([site]).findings if each.severity == "error"]
    return works, next(iter(errors), "")


def survey(only: list[str]) -> list[str]:
    """Prints the table, and returns the disagreements."""
    print("| Installed | Its import | The audit |\n|---|---|---|")
    disagreements = []
    for pair in tomllib.loads(PAIRS.read_text())["pairs"]:
        pins, replacing = pair["install"], pair.get("then", [])
        if only and not any(pin.partition("=")[0] in only for pin in pins):
            continue
        works, rule = try_pair(pins, pair["run"], replacing)
        name = ", ".join([*pins, *replacing]).replace("==", " ")
        verdict = f"`{rule}`" if rule else "passes"
        print(f"| {name} | {'works' if works else 'fails'} | {verdict} |", flush=True)
        if works == bool(rule):
            disagreements.append(name)
    return disagreements
