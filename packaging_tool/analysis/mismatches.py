"""A file that cannot load beside another release or build of a distribution that it links."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging_tool.base.file_names import library_stem, without_hashes
from packaging_tool.base.wording import demangled, short_symbol, some_symbols
from packaging_tool.inputs.model import Binary
from packaging_tool.known.system import LEND_NO_LIBRARIES, is_from_python

from .failed_loads import FailedLoad
from .problem import Harm, Problem, Reach

_COMPARED_SYMBOLS = 20  # for which a namesake is looked for, to show beside it
_NEW_STRING = re.compile(r"__cxx11::|\[abi:cxx11\]")
_STRING = re.compile(r"std::basic_string<char, ?std::char_traits<char>, ?std::allocator<char> ?>")
_RELEASE_NAMESPACE = re.compile(r"\b\w+_\d{6,}::")


class Mismatch(NamedTuple):
    """How a file and one of its dependency's libraries differ."""

    library: Binary
    built_for: str  # as in "another release of"
    detail: str
    evidence: str  # about the library
    fix: str = ""  # if another version is not the answer
    is_certain: bool = True  # False if what is wanted may be meant to come from elsewhere


def as_a_mismatch(load: FailedLoad, problem: Problem, mismatch: Mismatch) -> Problem:
    """The problem of a failed load, told as one between two distributions."""
    file, library = load.failure.file, mismatch.library
    own, theirs = file.release or file.distribution, library.release or library.distribution
    what = f"{own} was built for {mismatch.built_for} {theirs}: {mismatch.detail}"
    fix = mismatch.fix or (
        f"require the release of {library.distribution} that {own} was built against, or "
        f"rebuild it against {theirs}"
    )
    if unmet := _unmet_requirement(load, library):
        what = f"{own} requires `{unmet}`, and {theirs} is installed: {mismatch.detail}"
        fix = f"install `{unmet}`, or a release of {file.distribution} that admits {theirs}"
    doubts = [doubt for doubt in problem.only_if if not doubt.is_remote]
    if mismatch.is_certain or unmet:
        doubts = [doubt for doubt in doubts if doubt != load.failure.only_if]
    return replace(
        problem,
        harm=Harm.MISMATCHES,
        what=what,
        fix=fix,
        only_if=doubts,
        files={file: problem.files[file], library: mismatch.evidence},
        affected=[library],  # so that a baseline knows it by the file alone
        cause=(file.distribution, library.distribution),
    )


def _unmet_requirement(load: FailedLoad, library: Binary) -> str:
    distributions = load.context.scenarios.environment.distributions
    own, theirs = (distributions.get(file.distribution) for file in (load.failure.file, library))
    if not own or not theirs:
        return ""
    specifiers = [each.specifier for each in own.requirements_on(theirs.name)]
    if any(each.contains(theirs.version, prereleases=True) for each in specifiers):
        return ""
    return f"{theirs.name}{specifiers[0]}" if specifiers else ""


def _foreign_libraries(load: FailedLoad) -> list[Binary]:
    """Those that it links from other distributions, without any that its own has too."""
    file, needs = load.failure.file, load.refused.loaded.needs
    stand_ins = [name.used for name in needs.shadowed if name.wanted.is_given]
    return [
        need
        for need in needs.files
        if need.is_given and not need.is_unowned and need not in stand_ins
        if need.distribution != file.distribution and not file.is_unowned
    ]


def of_symbols(load: FailedLoad, names: Sequence[str]) -> Mismatch | None:
    libraries = _foreign_libraries(load)
    if not libraries or all(map(is_from_python, names)):
        return None
    for name in names[:_COMPARED_SYMBOLS]:
        for library in libraries:
            if twins := list(_namesakes(load, name, library)):
                return _beside_its_twin(load.failure.file, name, library, twins)
    if load.failure.others:  # an input has it, so it may only be out of scope
        return None
    detail = f"undefined symbol {some_symbols(names)}"
    library = _likeliest(load, names[0], libraries)
    return Mismatch(library, "another release than", detail, "lacks it", is_certain=False)


def of_versions(load: FailedLoad, detail: str) -> Mismatch | None:
    (library,) = load.failure.others
    if library not in _foreign_libraries(load):
        return None
    return Mismatch(library, "another release than", detail, "does not define that version")


def _likeliest(load: FailedLoad, name: str, libraries: list[Binary]) -> Binary:
    """The one that its version names; else one that has its namespace, and gives the file most."""
    file, loaded = load.failure.file, load.refused.loaded
    version, scope = file.symbols.reference(name).version, demangled(name).partition("::")[0]

    def likelihood(library: Binary) -> tuple[bool, bool, int]:
        given = loaded.bindings.foreign.get(library, ())
        has_the_scope = any(demangled(other).startswith(f"{scope}::") for other in given)
        return version in library.elf.defined_versions, has_the_scope, len(given)

    return max(libraries, key=likelihood)


def _namesakes(load: FailedLoad, symbol: str, library: Binary) -> Iterator[str]:
    """The library's C++ functions of the same name."""
    wanted = _function_name(symbol)
    last = re.search(r"\w+$", wanted)
    if last and symbol.startswith("_Z"):
        word = re.escape(f"{len(last[0])}{last[0]}")
        text = load.context.knowledge.export_list(library)
        for match in re.finditer(word, text):
            name = text[text.rfind("\n", 0, match.start()) + 1 : text.index("\n", match.end())]
            if name != symbol and _function_name(name) == wanted:
                yield name


def _without_its_abi(symbol: str) -> str:
    return _STRING.sub("std::string", _NEW_STRING.sub("", demangled(symbol))).replace(" ", "")


def _function_name(symbol: str) -> str:
    return _RELEASE_NAMESPACE.sub("", _without_its_abi(symbol)).partition("(")[0]


def _beside_its_twin(file: Binary, name: str, library: Binary, twins: list[str]) -> Mismatch:
    same = [twin for twin in twins if _without_its_abi(twin) == _without_its_abi(name)]
    twin = (same or twins)[0]
    detail, evidence = f"undefined symbol {short_symbol(name)}", f"has {demangled(twin)}"
    if not same or ("cxx11" in name) == ("cxx11" in twin):
        return Mismatch(library, "another release than", detail, evidence)
    fix = (
        f"build {file.distribution} with `-D_GLIBCXX_USE_CXX11_ABI={int('cxx11' in twin)}`, as "
        f"{library.release} was; or require a release of {library.distribution} with the other ABI"
    )
    return Mismatch(library, "another C++ string ABI than that of", detail, evidence, fix)


def of_a_missing_library(load: FailedLoad) -> Mismatch | None:
    mismatch = _under_another_number(load) or _in_another_build(load)
    if mismatch and _is_one_of_several_back_ends(load, mismatch.library):
        return None
    return mismatch


def _under_another_number(load: FailedLoad) -> Mismatch | None:
    file, name = load.failure.file, load.failure.names[0]
    environment = load.context.scenarios.environment
    own = environment.distributions.get(file.distribution)
    if not own or name in load.context.namesakes:
        return None
    for soname, libraries in load.context.namesakes.items():
        # What auditwheel has bundled is private to its wheel.
        if library_stem(soname) != library_stem(name) or without_hashes(soname) != soname:
            continue
        for library in libraries:
            if own.requirements_on(library.distribution):
                absent = environment.absent_dependencies(file.distribution)
                return Mismatch(
                    library,
                    "another release than",
                    f"it needs {name}, and that has {soname}",
                    f"has the SONAME {soname}",
                    is_certain=set(absent) <= set(LEND_NO_LIBRARIES),
                )
    return None


def _in_another_build(load: FailedLoad) -> Mismatch | None:
    """As with `libtorch_cuda.so`, beside a distribution that has only `libtorch.so`."""
    file, name = load.failure.file, load.failure.names[0]
    if name in load.context.namesakes:
        return None
    for library in _foreign_libraries(load):
        stem = library_stem(library.file_name)
        if library_stem(name).startswith(f"{stem}_"):
            part = library_stem(name).removeprefix(f"{stem}_")
            fix = (
                f"install the build of {library.distribution} with {part}, or a build of "
                f"{file.distribution} without it; take both from one index"
            )
            detail = f"it needs {name}, which only a build with {part} has"
            return Mismatch(library, "another build than", detail, f"comes without {name}", fix)
    return None


def _is_one_of_several_back_ends(load: FailedLoad, library: Binary) -> bool:
    """Whether the package can do without the file, and has another that suits the dependency."""
    if load.reach is Reach.IMPORT and not load.scenario.uncertainty:
        return False
    file = load.failure.file
    for _, loaded in load.context.loads:
        is_a_sibling = loaded.file.distribution == file.distribution and not loaded.needs.missing
        if is_a_sibling and library in loaded.needs.files:
            return True
    return False
