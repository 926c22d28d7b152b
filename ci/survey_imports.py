"""Compare the audit and `run` with real imports of published packages. This runs their code."""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from packaging_tool.inputs.reader import open_inputs

LOADER_MESSAGES = re.compile(
    "cannot open shared object|undefined symbol|static TLS|executable stack|version `.*' not found"
    "|invalid ELF|file too short|ELF load command|already registered|export function|died of signal"
)
# Each module is imported in a fork of a process that has imported its top-level package.
IMPORTER = """
import importlib, json, os, signal, sys

def attempt(name):
    signal.alarm(120)
    try:
        importlib.import_module(name)
    except BaseException as error:
        with open(results, "a") as file:
            print(json.dumps([name, str(error)]), file=file)
        os._exit(0)
    signal.alarm(0)

results, package, *modules = sys.argv[1:]
attempt(package)
for module in modules:
    if not (child := os.fork()):
        attempt(module)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) and os.WTERMSIG(status) != signal.SIGALRM:
        with open(results, "a") as file:
            print(json.dumps([module, f"died of signal {os.WTERMSIG(status)}"]), file=file)
os._exit(0)
"""
Finding = dict[str, Any]


class Outcome(NamedTuple):
    """What really happened to one top-level package."""

    failed: dict[str, str]  # by module
    false_alarms: list[str]  # of `run`


def extension_modules(site: Path) -> dict[str, dict[str, str]]:
    """For each top-level package, the files of its modules by their dotted names."""
    packages: dict[str, dict[str, str]] = {}
    with open_inputs([site]) as inputs:
        for file in (file for item in inputs for file in item.binaries if file.entry_points):
            parts = file.location.partition(".")[0].removesuffix("/__init__").split("/")
            if all(map(str.isidentifier, parts)) and "." not in file.location.rpartition("/")[0]:
                packages.setdefault(parts[0], {})[".".join(parts)] = file.location
    return packages


def try_package(site: Path, package: str, modules: list[str]) -> Outcome:
    python = [sys.executable, "-S", "-B", "-c"]
    with tempfile.TemporaryDirectory() as scratch:
        results, report = Path(scratch, "results"), Path(scratch, "report")
        results.touch()
        ended = subprocess.run(
            [*python, IMPORTER, results, package, *modules], cwd=site, capture_output=True
        )
        failed = dict(map(json.loads, results.read_text().splitlines()))
        if ended.returncode < 0:
            failed[package] = f"died of signal {-ended.returncode}"
        working = [name for name in modules if name not in failed]
        if package in failed or not working:
            return Outcome(failed, [])
        command = ["packaging-tool", "run", "--format=json", f"--output={report}", "--", *python]
        recorded = subprocess.run(
            [*command, f"import {', '.join(working)}; print('it lived')"],
            cwd=site,
            capture_output=True,
        )
        if b"it lived" not in recorded.stdout:
            return Outcome(failed, [])
        return Outcome(failed, [error["message"] for error in errors_among(report.read_text())])


def errors_among(report: str) -> list[Finding]:
    return [finding for finding in json.loads(report)["findings"] if finding["severity"] == "error"]


def is_predicted(location: str, message: str, findings: list[Finding]) -> bool:
    for finding in findings:
        is_named = any(f"{name}: cannot open" in message for name in finding["names"])
        is_in_files = any(file.startswith(location) for file in finding["files"])
        if finding["rule"] != "incomplete-analysis" and (is_named or is_in_files):
            return True
    return False


def survey_site(site: Path, only: list[str]) -> list[str]:
    """Prints the list's row of the score, and returns its disagreements."""
    packages = extension_modules(site)
    packages = {name: packages[name] for name in packages if not only or name in only}
    with ThreadPoolExecutor(2) as pool:
        audit = pool.submit(
            subprocess.run,
            ["check-dup-symbols", "--format=json", str(site)],
            capture_output=True,
            text=True,
        )
        outcomes = list(
            pool.map(lambda name: try_package(site, name, sorted(packages[name])), packages)
        )
    report = audit.result().stdout
    findings, errors = json.loads(report)["findings"], errors_among(report)
    refused = {
        name: message
        for outcome in outcomes
        for name, message in outcome.failed.items()
        if LOADER_MESSAGES.search(message)
    }
    missed = []
    for name, message in refused.items():
        # A package that cannot be imported must be an error. An inner module needs some finding.
        location = packages[name.partition(".")[0]].get(name, name)
        if not is_predicted(location, message, findings if "." in name else errors):
            missed.append(f"missed {name}: {message}")
    failing = tuple(name.partition(".")[0] for name in refused)
    unseen = [
        error for error in errors if not any(file.startswith(failing) for file in error["files"])
    ]
    false = [f"no import shows {error['rule']}: {error['message']}" for error in unseen]
    alarms = [
        f"`run` fails a process that lived: {text}"
        for outcome in outcomes
        for text in outcome.false_alarms
    ]
    counts = (
        len(packages),
        sum(map(len, packages.values())),
        len(refused),
        len(missed),
        len(false),
        len(alarms),
    )
    print(f"| {site.name} | {' | '.join(map(str, counts))} |", flush=True)
    return missed + false + alarms


def survey(sites: list[Path], only: list[str]) -> list[str]:
    """Prints the table, and returns the disagreements."""
    print("| List | Packages | Modules | Refused | Missed | False errors | False errors of `run` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    return [text for site in sites for text in survey_site(site, only)]
