"""What a distribution says of itself in its `.dist-info` folder."""

import functools
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name

if TYPE_CHECKING:  # they take longer to import than a small wheel takes to audit
    from packaging.metadata import RawMetadata
    from packaging.requirements import Requirement

_FILES = (".dist-info/METADATA", ".dist-info/WHEEL", ".dist-info/top_level.txt")


def is_metadata(location: str) -> bool:
    return location.endswith(_FILES)


@dataclass(eq=False)
class Distribution:
    """A wheel's or an installed distribution's own account. Each file is parsed when needed."""

    name: str
    version: str
    files: dict[str, bytes] = field(default_factory=dict)

    @functools.cached_property
    def _metadata(self) -> "RawMetadata":
        from packaging.metadata import parse_email

        return parse_email(self.files.get("METADATA", b""))[0]

    @functools.cached_property
    def requirements(self) -> list["Requirement"]:
        """All that it requires, but for its extras."""
        from packaging.requirements import InvalidRequirement, Requirement

        found = []
        for text in self._metadata.get("requires_dist", ()):
            with suppress(InvalidRequirement):  # old wheels have some that no installer takes
                found.append(Requirement(text))
        return [each for each in found if "extra ==" not in str(each.marker)]

    @property
    def required_names(self) -> set[str]:
        return {canonicalize_name(requirement.name) for requirement in self.requirements}

    def requirements_on(self, name: str) -> list["Requirement"]:
        """A variant such as `NAME-cpu` stands in for `NAME`, unless it is named itself."""
        named = {each: canonicalize_name(each.name) for each in self.requirements}
        exact = [each for each in named if named[each] == name]
        return exact or [each for each in named if name.startswith(f"{named[each]}-")]

    def stays_below(self, name: str, version: str) -> bool:
        """Whether it admits no release of a dependency from this major version on."""
        requirements = self.requirements_on(name)
        later = [f"{version}.{minor}.{patch}" for minor in range(30) for patch in (0, 99)]
        return bool(requirements) and not any(
            any(requirement.specifier.filter(later)) for requirement in requirements
        )

    @property
    def requires_python(self) -> str:
        return self._metadata.get("requires_python", "")

    @functools.cached_property
    def tags(self) -> frozenset[Tag]:
        """As `WHEEL` has them. A wheel's own file name outranks those."""
        from packaging.metadata import parse_email

        found: set[Tag] = set()
        for text in parse_email(self.files.get("WHEEL", b""))[1].get("tag", ()):
            with suppress(ValueError):
                found |= parse_tag(text.strip())
        return frozenset(found)

    @property
    def top_level(self) -> list[str]:
        """The names that setuptools meant it to provide."""
        return self.files.get("top_level.txt", b"").decode(errors="replace").split()
