"""Follow docs/how-to/cmake.md from top to bottom."""

import os
import re

from tests.kit import ROOT, SCRIPTS, Site, run


def test_the_cmake_walk_through(tmp_path):
    project, output, statuses = Site(tmp_path / "toy"), "", []
    environment = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    page = (ROOT / "docs/how-to/cmake.md").read_text()
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            for line in text.splitlines():
                result = run("bash", "-c", line, cwd=project.root, env=environment)
                output = result.stdout + result.stderr
                assert result.returncode == line.endswith("# exits 1"), output
                statuses.append(result.returncode)
        elif language == "text":
            assert all(line in output for line in text.splitlines()), output
        else:
            path = project / text.split()[1]
            project.write(path, (path.read_text() if path.exists() else "") + text)
    assert statuses == [0, 1, 0, 0, 0]
