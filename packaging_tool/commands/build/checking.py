"""Audit what was built, and give the advice in the words of the build table."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from packaging_tool.analysis.problem import Problem
from packaging_tool.auditing.audit import examined
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.reporting import report_of
from packaging_tool.auditing.request import Request
from packaging_tool.base.findings import Report
from packaging_tool.base.steps import Load
from packaging_tool.inputs.folder import read_file
from packaging_tool.known.catalogue import library_of, plugin_interfaces
from packaging_tool.rules import undefined_symbol

from .targets import Kind, Project, Target
from .toolchain import Toolchain


def audit_site(project: Project, toolchain: Toolchain, site: Path) -> Report:
    if not project.linked:
        return Report(findings=(), copies=(), checked=())
    settings = project.settings
    request = Request(
        paths=[site],
        sequence=settings.sequence,
        require=settings.require,
        neighbours=settings.neighbours,
        with_packages=settings.with_packages,
    )
    plugins = [target for target in project.linked if target.kind is Kind.PLUGIN]
    in_a_program = {plugin.path for plugin in plugins}
    with ExitStack() as stack:
        problems: list[Problem] = []
        for plugin in plugins:
            hosted = examined(_in_its_program(project, toolchain, site, plugin))
            problems += stack.enter_context(hosted).problems
        whole = stack.enter_context(examined(request))
        for problem in whole.problems:
            is_of_a_plugin = any(file.name in in_a_program for file in problem.files)
            if problem.rule is not undefined_symbol.RULE or not is_of_a_plugin:
                problems.append(problem)
        problems = [_advised(problem, project, toolchain) for problem in problems]
        return report_of(replace(whole, problems=problems), Gate.of(settings))


def _in_its_program(project: Project, toolchain: Toolchain, site: Path, plugin: Target) -> Request:
    elf = read_file(site / plugin.path, plugin.path)
    interfaces = plugin_interfaces()
    own = [interface for interface in interfaces if elf and interface.entry in elf.symbols.exports]
    if not own:
        entries = ", ".join(interface.entry for interface in interfaces)
        raise plugin.table.error("sources", f"a plugin must export one of {entries}")
    name = plugin.table.get("program", own[0].program)
    if name in project.targets:
        program: Path | str | None = site / project.targets[name].path
    elif "/" in name:
        program = shutil.which(project.root / name)
    else:
        program = shutil.which(toolchain.llvm.programs / name) or shutil.which(name)
    if not program:
        raise plugin.table.error(
            "program", f"{name}, which the plugin is audited against, was not found"
        )
    return Request(paths=[site], program=Path(program), sequence=[Load(plugin.path, own[0].mode)])


def _advised(problem: Problem, project: Project, toolchain: Toolchain) -> Problem:
    if problem.rule is not undefined_symbol.RULE or not problem.failure:
        return problem
    name = problem.failure.file.name
    user = next((target for target in project.linked if target.path == name), None)
    is_of_llvm = any(library and library.copy for library in map(library_of, problem.names))
    if not user or not is_of_llvm:
        return problem
    return replace(problem, fix=lambda: _to_add(user, problem.names, toolchain) or problem.advice)


def _to_add(user: Target, symbols: Sequence[str], toolchain: Toolchain) -> str:
    """The libraries that define the symbols, without those that another of them brings along."""
    brought = {
        path: toolchain.llvm.archives(_naming(user, path))
        for path in toolchain.llvm.archives_with(symbols)
    }
    for path in list(brought):
        if any(path in archives for other, archives in brought.items() if other != path):
            del brought[path]
    named = [_naming(user, path) for path in brought]
    lists = {
        "llvm": [f'"{name}"' for target in named for name in target.llvm],
        "mlir": [f'"{name}"' for target in named for name in target.mlir],
    }
    if not named:
        return ""
    if user.kind is Kind.PLUGIN:
        missing = ", ".join([*lists["llvm"], *lists["mlir"]])
        return f"a plugin links no LLVM: in target '{user.name}', name a `program` with {missing}"
    additions = [f"{', '.join(names)} to `{key}`" for key, names in lists.items() if names]
    return f"add {' and '.join(additions)} in target '{user.name}'"


def _naming(target: Target, archive: Path) -> Target:
    """The target as it would be if it named only this archive."""
    if archive.name.startswith("libMLIR"):
        return replace(target, llvm=(), mlir=(archive.stem.removeprefix("libMLIR"),))
    return replace(target, llvm=(archive.stem.removeprefix("libLLVM").lower(),), mlir=())
