"""Write packaging_tool/known/derived/python.json from real builds of CPython.

`python ci/derive_python_symbols.py PREFIX...` takes the folders that they are installed in. Pass an
early and a late release of each version, since patch releases add and remove private functions.
"""

import json
import re
import sys
from pathlib import Path

from derive_system_libraries import OUTPUT, read

from packaging_tool.known.system import is_from_python


def exports_of(program: Path) -> set[str]:
    elf = read(program)
    shared = [name for name in elf.needed if name.startswith("libpython")]
    files = [elf, *(read(program.parents[1] / "lib" / name) for name in shared)]
    names = (name for file in files for name in file.symbols.exports if is_from_python(name))
    return {name for name in names if not name.startswith("PyInit_")}


def main() -> None:
    exports: dict[tuple[int, int, str], set[str]] = {}
    for prefix in sys.argv[1:]:
        for program in Path(prefix, "bin").glob("python*"):
            name = re.fullmatch(r"python(\d)\.([6-9]|\d\d)(t?)", program.name)
            # A free-threaded build also answers to the plain name.
            if name and not program.with_name(f"{program.name}t").exists():
                version = int(name[1]), int(name[2]), name[3]
                exports.setdefault(version, set()).update(exports_of(program))
    groups: dict[str, list[str]] = {}
    for symbol in sorted(set().union(*exports.values())):
        having = (version for version in sorted(exports) if symbol in exports[version])
        tags = " ".join("cp{}{}{}".format(*version) for version in having)
        groups.setdefault(tags, []).append(symbol)
    (OUTPUT / "python.json").write_text(json.dumps(groups, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
