"""Audit what was built, and give the advice in the words of the build table."""

import re
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from packaging_tool.analysis.problem import Problem
from packaging_tool.auditing.audit import Request, examined
from packaging_tool.auditing.gate import Gate
from packaging_tool.auditing.reporting import report_of
from packaging_tool.base.findings import Finding, Report
from packaging_tool.base.steps import Load
from packaging_tool.base.wording import demangled
from packaging_tool.inputs.folder import read_file
from packaging_tool.known.catalogue import plugin_interfaces
from packaging_tool.rules import undefined_symbol

from .graph import closure
from .one_mlir import prebuilt_parts
from .targets import Kind, Project, Target
from .toolchain import Toolchain


def audit_site(
    project: Project, toolchain: Toolchain, site: Path, hosts: Mapping[str, str]
) -> Report:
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
        report = report_of(replace(whole, problems=problems), Gate.of(settings))
    advised = (_advised(finding, project, toolchain, hosts) for finding in report.findings)
    return replace(report, findings=tuple(advised))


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


def _advised(
    finding: Finding, project: Project, toolchain: Toolchain, hosts: Mapping[str, str]
) -> Finding:
    if finding.rule != undefined_symbol.RULE.name or finding.library not in ("llvm", "mlir"):
        return finding
    user = next((target for target in project.linked if target.path == finding.files[0]), None)
    symbol = finding.names[0]
    archive = user and toolchain.llvm.archive_with(symbol)
    if not user or not archive:
        return finding
    if archive.name.startswith("libMLIR"):
        key, name = "mlir", archive.stem.removeprefix("libMLIR")
    else:
        key, name = "llvm", archive.stem.removeprefix("libLLVM").lower()
    if user.kind is Kind.PLUGIN:
        fix = (
            f"a plugin links no LLVM: name a `program` that exports {name} in target '{user.name}'"
        )
        return replace(finding, fix=fix)
    for library in closure(project, user)[1:]:
        parts = prebuilt_parts(project, library, hosts) if library.kind is Kind.SHARED else []
        if any(archive in toolchain.llvm.archives(part) for part in parts):
            key, name, user = "exports", _export_pattern(symbol), library
            break
    return replace(finding, fix=f"add \"{name}\" to `{key}` in target '{user.name}'")


def _export_pattern(symbol: str) -> str:
    """By its C++ name where `exports` can spell that, which covers its overloads too."""
    name = re.split(r"[(\[]", demangled(symbol))[0]
    return f"{name}*" if re.fullmatch(r"\w+(::\w+)+", name) else symbol
