"""Write packaging_tool/known/derived/debian-N.json: the package that has each library.

`python ci/derive_debian_packages.py N CONTENTS` takes a release's number, and the file
`dists/NAME/main/Contents-amd64.gz` from a mirror of Debian.
"""

import gzip
import json
import re
import sys

from derive_system_libraries import OUTPUT

# A library in a subfolder, as BLAS's are, reaches the search path through `update-alternatives`.
LIBRARY = re.compile(
    r"(?:usr/)?lib/(?:x86_64-linux-gnu/(blas/|lapack/)?)?(lib[^/\s]+\.so[.\d]*)\s+(\S+)"
)


def main() -> None:
    release, contents = sys.argv[1:]
    holders: dict[str, set[str]] = {}
    with gzip.open(contents, "rt", encoding="utf-8", errors="replace") as lines:
        for match in filter(None, map(LIBRARY.match, lines)):
            _, name, listed = match.groups()
            packages = {entry.rpartition("/")[2] for entry in listed.split(",")}
            if usable := {each for each in packages if not each.endswith(("-dev", "-dbg"))}:
                holders.setdefault(name, set()).update(usable)
    # A name that another one continues, as `libz.so.1` is by `libz.so.1.3`, is the SONAME.
    files = {name for name in holders if any(start in holders for start in _starts(name))}
    table = {
        name: min(packages, key=lambda each: (not each.startswith("lib"), len(each), each))
        for name, packages in holders.items()
        if name not in files
    }
    text = json.dumps(table, indent=0, separators=(",", ":"), sort_keys=True)
    (OUTPUT / f"debian-{release}.json").write_text(text + "\n")


def _starts(name: str) -> list[str]:
    stem, _, numbers = name.partition(".so.")
    parts = numbers.split(".")
    return [f"{stem}.so.{'.'.join(parts[:end])}" for end in range(1, len(parts))]


if __name__ == "__main__":
    main()
