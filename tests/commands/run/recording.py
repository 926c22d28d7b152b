"""Run a command under `packaging-tool run`."""

import json
import os

from tests.kit import tool


def explained(site, *command):
    report = site.root.parent / "report.json"
    words = ["run", "--format=json", "--output", report, "--", *command]
    result = tool(*words, cwd=site.root, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    data = json.loads(report.read_text())
    return result, [one for one in data["findings"] if one["severity"] == "error"], data
