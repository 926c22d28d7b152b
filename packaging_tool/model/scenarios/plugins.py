"""Programs, and the plugins that they would load."""

from collections.abc import Iterable, Iterator

from packaging_tool.base.steps import Load, Mode
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import PluginInterface, matches, plugin_interfaces

from .scenario import Action, Scenario


def interfaces_of(file: Binary) -> list[PluginInterface]:
    """Those whose entry point the file exports."""
    if file.elf.is_program:
        return []
    return [
        interface for interface in plugin_interfaces() if interface.entry in file.symbols.exports
    ]


def takes(started: Scenario, interface: PluginInterface) -> bool:
    """Whether a program looks the entry point up, itself or by calling a library that does."""
    imports = (name for file in started.process.objects for name in file.symbols.imports)
    if any(matches(interface.opened_by, name) for name in imports):
        return True
    return started.program is not None and names_entry(started.program, interface)


def names_entry(file: Binary, interface: PluginInterface) -> bool:
    return file.elf.has_text(f"{interface.entry}\0")


def plugin_loads(started: Scenario, plugins: Iterable[Binary], surely: bool) -> Iterator[Action]:
    """The loads that a program would make. If it `surely` takes them, it is not asked."""
    answers: dict[PluginInterface, bool] = {}
    for file in plugins:
        for interface in interfaces_of(file):
            if interface not in answers:
                answers[interface] = surely or takes(started, interface)
            if answers[interface]:
                load = Load(file.name, interface.mode)
                yield Action(load, "", file, Mode[load.mode.upper()])
                break
