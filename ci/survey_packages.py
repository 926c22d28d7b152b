"""One installed distribution, taken out of its environment so that it can be changed."""

import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

# For the packages whose top level does next to nothing: what their users import.
USUAL_IMPORTS = tomllib.loads((Path(__file__).parent / "survey-lists/imports.toml").read_text())
IMPORTER = """
import importlib, os, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
print(open("/proc/self/maps").read(), flush=True)
os._exit(0)
"""


class Package(NamedTuple):
    """A distribution with native files."""

    name: str
    wheel_name: str
    site: Path
    files: list[str]
    modules: list[str]  # that a user would import

    @property
    def size(self) -> int:
        return sum((self.site / name).stat().st_size for name in self.files)

    def linked_into(self, folder: Path) -> Path:
        """A site with only its files. They are links, so replace one and never write to it."""
        site = folder / "site"
        for name in self.files:
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(self.site / name, site / name)
        return site

    def imports(self, site: Path, files: Sequence[str] = ()) -> bool:
        return self._run(site, files).returncode == 0

    def loaded_by_import(self, site: Path, files: Sequence[str] = ()) -> set[str]:
        """The site's files that its import maps, with those of the modules in `files`."""
        mapped = self._run(site, files).stdout or self._run(site, ()).stdout
        return {line.partition(f"{site}/")[2] for line in mapped.splitlines()} - {""}

    def _run(self, site: Path, files: Sequence[str]) -> "subprocess.CompletedProcess[str]":
        own = {name.partition("/")[0] for name in self.files}
        keys = (name.partition(".")[0].removesuffix("/__init__") for name in files)
        modules = [*self.modules, *(key.replace("/", ".") for key in keys)]
        with tempfile.TemporaryDirectory() as others:
            for entry in self.site.iterdir():
                if entry.name not in own:
                    Path(others, entry.name).symlink_to(entry)
            return subprocess.run(
                [sys.executable, "-S", "-B", "-c", IMPORTER, *modules],
                env={"PYTHONPATH": f"{site}:{others}", "HOME": others},
                cwd=others,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=300,
            )


def packages_of(sites: list[Path], only: list[str]) -> list[Package]:
    found = {}
    for site in sites:
        for installed in distributions(path=[str(site)]):
            name = canonicalize_name(installed.name)
            files = [str(file) for file in installed.files or ()]
            files = [f for f in files if (site / f).is_file() and "__pycache__" not in f]
            files = [file for file in files if not file.startswith(("..", "bin/"))]
            lines = (installed.read_text("WHEEL") or "").splitlines()
            tags = [line.split()[1] for line in lines if line.startswith("Tag:")]
            tops = {file.partition("/")[0] for file in files if file.endswith(".so")}
            modules = [top.partition(".")[0] for top in sorted(tops) if not top.endswith(".libs")]
            modules = USUAL_IMPORTS.get(name, [m for m in modules if m.isidentifier()][:1])
            if modules and (not only or name in only):
                wheel_name = f"{name.replace('-', '_')}-{installed.version}-{tags[-1]}.whl"
                found[name] = Package(name, wheel_name, site, files, modules)
    return [found[name] for name in sorted(found)]
