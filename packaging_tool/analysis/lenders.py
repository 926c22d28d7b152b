"""Whether another package could bring a library that a distribution lacks."""

import posixpath
import re

from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import without_hashes
from packaging_tool.base.wording import some
from packaging_tool.inputs.model import PREFIX, SITE, Binary, location_of
from packaging_tool.known.system import LEND_NO_LIBRARIES

from .failed_loads import FailedLoad

_BUNDLE = re.compile(r"\.libs/?$")  # the folder that auditwheel makes


def was_bundled(load: FailedLoad) -> bool:
    """Whether auditwheel gave the library its name. A date in a name can look like its hash."""
    name, elf = load.failure.names[0], load.failure.file.elf
    if without_hashes(name) == name:
        return False
    has_a_bundle = any(map(_BUNDLE.search, (*elf.rpath, *(elf.runpath or ()))))
    return has_a_bundle or not re.search(r"-20\d{6}\.", name)


def possible_lender(load: FailedLoad) -> Doubt | None:
    """How the library may be there after all. A dependency counts only if something leads to it."""
    scenarios, file, name = load.context.scenarios, load.failure.file, load.failure.names[0]
    if scenarios.is_recorded:
        return None
    environment = scenarios.environment
    absent = environment.absent_dependencies(file.distribution)
    lenders = [name for name in absent if name not in LEND_NO_LIBRARIES]
    if lenders and _leads_to_a_dependency(load, lenders):
        return Doubt(f"the dependency {some(lenders)} does not bring it", is_remote=True)
    own = environment.distributions.get(file.distribution)
    for lent in load.context.namesakes.get(name, ()):
        # Two wheels may bundle one library, but neither is built to rely on the other.
        if not was_bundled(load) or (own and lent.distribution in own.required_names):
            return Doubt(f"{lent}, which would serve, is not loaded first")
    return None


def _leads_to_a_dependency(load: FailedLoad, lenders: list[str]) -> bool:
    file, loaded = load.failure.file, load.refused.loaded
    if any(_may_search_elsewhere(load, user) for user in (file, loaded.root)):
        return True
    if was_bundled(load) and all(without_hashes(name) != name for name in loaded.needs.missing):
        return False  # a file that was linked against another wheel needs that one's own names too
    # Distributions that are named alike often install into one folder.
    family = file.distribution.partition("-")[0]
    if any(name.partition("-")[0] == family for name in lenders):
        return True
    return load.refused.follows_an_outsider or not load.scenario.python


def _may_search_elsewhere(load: FailedLoad, user: Binary) -> bool:
    """Whether its search path has a folder of the installation that is not its distribution's."""
    site = user.source.import_root.as_posix() if user.source.import_root else SITE
    files = load.context.scenarios.environment.files.values()
    own = {posixpath.dirname(f.location) for f in files if f.distribution == user.distribution}
    for folder in map(posixpath.normpath, load.context.scenarios.search.folders(user)):
        folder = folder.replace(site, SITE, 1)
        if folder.startswith(PREFIX) and not _is_its_own(location_of(folder), user, own):
            bundle = location_of(folder).lower().replace("_", "-")
            if bundle != f"{user.distribution}.libs" and not bundle.endswith("/.libs"):
                return True
    return False


def _is_its_own(folder: str, user: Binary, own: set[str]) -> bool:
    """A package's own `lib` is that even if it has lost all its files."""
    return folder in own or folder == posixpath.join(user.location.partition("/")[0], "lib")


def is_its_own_library(load: FailedLoad) -> bool:
    """Whether it is named after the package, and the build has left a path to it in there."""
    file, name = load.failure.file, load.failure.names[0]
    package = file.location.partition("/")[0]
    paths = (*file.elf.rpath, *(file.elf.runpath or ()))
    inside = (path for path in paths if "ORIGIN" in path and ".." not in path)
    leads_inside = not all(map(_BUNDLE.search, inside))
    return leads_inside and bool(re.match(rf"lib_?{re.escape(package)}[-_.]", name))
