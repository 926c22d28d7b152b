"""Code that runs on import asks for a module of its own distribution, and no file provides it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Reach, Rule, Stop
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.wording import some
from packaging_tool.inputs import tags
from packaging_tool.inputs.importable import can_import
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.known.system import LEND_NO_LIBRARIES, is_for_another_system
from packaging_tool.model.python.compiled_imports import is_compiled_python
from packaging_tool.model.python.importers import Extent, Failing, Spread
from packaging_tool.model.python.source.modules import parent_of

RULE = Rule("missing-module", can_be_confirmed=True, is_about_a_name=True, is_about_the_inputs=True)

_CHANGES_THE_SEARCH = re.compile(
    rb"meta_path|path_hooks|__path__ *(?:\+?=(?!=|.*extend_path)|\.(?:append|insert|extend))"
    rb"|declare_namespace|sys\.modules(?:\[.*\] *=(?!=)|\.(?:setdefault|update))"
)
_CHANGES_THE_PATH = re.compile(rb"sys\.path(?:\.(?:append|insert|extend)|.* \+?= )|addsitedir")
_REGISTERS = re.compile(r"Py(Py)?Import_(AddModule|GetModuleDict|ExecCode|AppendInittab)")
_CODE_THAT_IS_NOT_LOADED = re.compile(r"\.(a|o|bc|cubin|hsaco)$")
_TOP_LEVEL_STUB = re.compile(r"(\w+)\.pyi")


def check(context: Context) -> Iterator[Problem]:
    scenarios = context.scenarios
    if scenarios.is_recorded or context.only_loaded or not scenarios.environment.is_promised:
        return
    for item in scenarios.environment.inputs:
        if item.role is not Role.MAIN:
            continue
        for distribution in [item.distribution] if item.wheel else [*item.distributions, ""]:
            problems = list(_missing(context, item, distribution))
            sure = [problem for problem in problems if not problem.doubts]
            named = {file for problem in sure for file in problem.files}
            misplaced = _misplaced(context, item, distribution)
            problems += (problem for problem in misplaced if named.isdisjoint(problem.files))
            yield from problems
            if distribution and not any(problem.reach is Reach.IMPORT for problem in sure):
                yield from _without_native_code(context, item, distribution)


def _missing(context: Context, item: Input, distribution: str) -> Iterator[Problem]:
    plan, knowledge = context.scenarios.plan, context.knowledge
    keys = knowledge.absent(plan).named_by(distribution)
    roots = [Failing(key, "ModuleNotFoundError") for key in keys]
    for root in roots:
        spread = knowledge.importers(plan).spread(distribution, root, roots)
        if problem := _judge(context, item, distribution, root.key, spread):
            yield problem
    if not distribution:
        return
    for key, importer in knowledge.absent(plan).named_only_by_compiled_code(distribution):
        name, files = plan.index.name(key), _files_meant(context, key, distribution)
        yield Problem(
            rule=RULE,
            harm=Harm.STOPS,
            what=f"the compiled code of {importer} imports a module that no file provides; its "
            f"strings have '{name}'",
            fix=_advice(key, name, files),
            files={file: _why_not_found(key, file) for file in files},
            names=[name],
            cause=(distribution, key),
            inputs=[item.label],
        )


def _misplaced(context: Context, item: Input, distribution: str) -> Iterator[Problem]:
    """Modules that the build has given a name or a place under which nothing imports them."""
    index = context.scenarios.plan.index
    for file, key in context.knowledge.absent(context.scenarios.plan).misplaced(distribution):
        name = index.name(key)
        yield Problem(
            rule=RULE,
            harm=Harm.STOPS,
            what=f"{file} is the module '{name}', but no Python imports it by that name",
            fix=_advice(key, name, []),
            files={file: f"exports PyInit_{name.rpartition('.')[2]}"},
            names=[name],
            cause=(distribution, key),
            inputs=[item.label],
        )


def _judge(
    context: Context, item: Input, distribution: str, key: str, spread: Spread
) -> Problem | None:
    scenarios = context.scenarios
    files = _files_meant(context, key, distribution)
    extent, witness = spread.extent, spread.witness
    # A compiled module that is shipped, and can never start, is no feature that was left out.
    native = min(filter(scenarios.plan.index.is_extension_module, spread.sure - {key}), default="")
    if scenarios.is_fixed:
        stated = (spread.failing.get(key) for key in scenarios.stated_modules)
        extent, witness = Extent.THE_PACKAGE, next(filter(None, stated), None)
    elif files and not spread.caught and not witness:
        extent, witness = Extent.SOME_PUBLIC_MODULES, spread.failing[key]
    elif native and witness and witness.uncertainty:
        extent, witness = Extent.SOME_PUBLIC_MODULES, spread.failing[native]
    if not witness or (not distribution and extent is not Extent.THE_PACKAGE):
        return None
    if extent is Extent.PRIVATE_MODULES and not files:
        return None  # packages are full of private modules for other systems

    doubts = [witness.uncertainty.as_a_doubt()] if witness.uncertainty else []
    if not files and is_for_another_system(key):
        doubts = [replace(doubt, is_remote=True) for doubt in doubts]
    if not distribution:
        doubts.append(Doubt("the folder is complete; no `RECORD` says that it is installed"))
    if not files and (doubt := _other_provider(context, distribution, key, witness)):
        doubts.append(doubt)
    reach = Reach.INNER_MODULE if files or native else Reach.OPTIONAL
    name = scenarios.plan.index.name(key)
    asked = f", which {witness.site} imports" if witness.site else ""
    return Problem(
        rule=RULE,
        harm=Harm.STOPS,
        stop=Stop(),
        reach=Reach.IMPORT if extent >= Extent.MANY_PUBLIC_MODULES else reach,
        only_if=doubts,
        what=f"No module named '{name}'{asked}",
        fix=_advice(key, name, files),
        files={file: _why_not_found(key, file) for file in files},
        names=[name],
        cause=(distribution, key),
        scenario=scenarios.only_importing(witness.key),
        inputs=[item.label],
    )


def _files_meant(context: Context, key: str, distribution: str) -> list[Binary]:
    """The distribution's files that are this module, under another suffix or in another folder."""
    absent = context.knowledge.absent(context.scenarios.plan)
    files = absent.natives.get(key) or absent.strays.get(key.rpartition("/")[2], [])
    return [file for file in files if file.distribution == distribution]


def _why_not_found(key: str, file: Binary) -> str:
    if parent_of(file.location) not in (parent_of(key), key):
        return f"is that module, but lies outside {parent_of(key) or 'the top folder'}"
    targets = tags.installed_for(file.source, file.distribution)
    python, platform, _ = next(each for each in targets if not can_import(*each[:2], file))
    return f"has a name that {python.tag} on {platform.machine or 'Linux'} does not import"


def _advice(key: str, name: str, files: list[Binary]) -> str:
    folder, stem = parent_of(key), key.rpartition("/")[2]
    if files and parent_of(files[0].location) in (folder, key):
        return "install the package again, with the Python that runs it and for its machine"
    return (
        f'install {key} with the package. If it is native: `Extension("{name}", ...)` in '
        f"setuptools, `install(TARGETS {stem} DESTINATION {folder or '.'})` in CMake, or "
        f"`install: true, subdir: '{folder}'` in Meson"
    )


def _other_provider(context: Context, distribution: str, key: str, asker: Failing) -> Doubt | None:
    """What may provide the module without a file of the distribution."""
    environment, index = context.scenarios.environment, context.scenarios.plan.index
    absent = environment.absent_dependencies(distribution)
    family = re.split(r"[_/]", key.lower().lstrip("_"))[0]
    # A package that is split over several wheels is split at its top.
    sharers = [name for name in absent if name.startswith(family) and key.count("/") < 2]
    if "/" not in key:
        sharers += (name for name in absent if name not in LEND_NO_LIBRARIES)
    if sharers:
        return Doubt(f"the dependency {some(sharers)} does not bring it", is_remote=True)
    for hook in index.startup_files:
        if index.owner(hook) == distribution and index.text(hook).strip():
            return Doubt(f"the import hook in {hook} does not provide it", is_remote=True)

    near = {*index.lineage(key), *index.lineage(asker.key)}
    location, _, line = asker.site.rpartition(":")
    near.add(location.removesuffix(".py").removesuffix("/__init__"))
    quoted = re.compile(rb"""[.'"]%b['"]""" % re.escape(key.rpartition("/")[2].encode()))
    changes = _CHANGES_THE_SEARCH if "/" in key else _CHANGES_THE_PATH
    for module in context.knowledge.importers(context.scenarios.plan).modules[distribution]:
        if index.is_extension_module(module):
            file = environment.files[index.extensions[module]]
            if _may_create(file, index.name(key)):
                return Doubt(f"the native code of {file} does not create it", is_remote=True)
            continue
        text = index.text(module)
        if index.sources[module] == location and line.isdecimal():  # the rest comes too late
            text = b"\n".join(text.splitlines()[: int(line)])
        if changes.search(text) and (module in near or quoted.search(text)):
            condition = f"the import hook in {index.sources[module]} does not provide it"
            return Doubt(condition, is_remote=bool(quoted.search(text)) or b"meta_path" in text)
    return None


def _may_create(file: Binary, name: str) -> bool:
    """Whether hand-written native code spells the name. Compiled Python spells all it imports."""
    has_text, imports = file.elf.has_text, file.symbols.imports
    is_spelled = has_text(name) or has_text(f"\0{name.rpartition('.')[2]}\0")
    reaches_sys = has_text("sys\0") or "PySys_GetObject" in imports
    can_register = (reaches_sys and has_text("modules")) or any(map(_REGISTERS.match, imports))
    return is_spelled and can_register and not is_compiled_python(file)


def _without_native_code(context: Context, item: Input, distribution: str) -> Iterator[Problem]:
    own = item.distributions.get(distribution)
    absent = context.knowledge.absent(context.scenarios.plan)
    listed = [name for name in (own.top_level if own else ()) if name.isidentifier()]
    names = [name for name in listed if not absent.is_provided(name)]
    has_code = (
        item.binaries or item.rejects or any(map(_CODE_THAT_IS_NOT_LOADED.search, item.others))
    )
    if item.wheel and not has_code:
        stubs = (match[1] for match in map(_TOP_LEVEL_STUB.fullmatch, item.others) if match)
        names += (name for name in stubs if not absent.is_provided(name))
    # One name may be listed by mistake, but hardly in a wheel without any native code.
    is_empty = bool(names) and (names == listed or bool(item.wheel and not has_code))
    stated = Input("", tags=own.tags) if own and is_empty and not item.wheel else item
    if not any(platform.c_library != "other" for platform in tags.platforms(stated)):
        return
    if is_empty:
        strays = [file for name in names for file in absent.strays.get(name, ())]
        yield Problem(
            rule=RULE,
            harm=Harm.STOPS,
            stop=Stop(),
            what=f"No module named '{names[0]}', though top_level.txt or a stub has that",
            fix=_advice(names[0], names[0], []),
            files={file: _why_not_found(names[0], file) for file in strays},
            names=names[:1],
            cause=(distribution, names[0]),
            scenario=context.scenarios.only_importing(names[0]),
            inputs=[item.label],
        )
        return
    if not has_code:
        yield Problem(
            rule=RULE,
            harm=Harm.RISKY,
            what=f"the wheel of {distribution} is tagged for one platform, but has no native code",
            fix="check that the build installs its native files into the wheel; if it has none, "
            "tag it `py3-none-any`",
            names=[distribution],
            cause=distribution,
            inputs=[item.label],
        )
