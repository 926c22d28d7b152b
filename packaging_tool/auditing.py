"""The audit, from paths to a report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from .findings import Binding, Checked, Confirmation, Copy, Finding, Report, Severity
from .inputs.environments import Environment, environments
from .inputs.model import Input, Progress, Role, reading
from .inputs.reader import Paths, open_inputs
from .libraries.knowledge import Knowledge
from .loader.model import Model
from .loader.simulate import check_sequence, exact, simulate
from .plan.steps import Import, Load
from .rules.clash import Clash, Context
from .rules.engine import judge

# Judged: an installation, and its clashes.
Verdicts = list[tuple[Environment, list[Clash]]]


def audit(
    paths: Paths,
    *,
    sequence: Iterable[Import | Load] = (),
    require: Iterable[str] = (),
    neighbours: Paths = (),
) -> Report:
    """Predict what loading these wheels, folders or libraries will do, without running them.

    `sequence` states the imports and loads, in place of the inferred ones. `require` lists
    symbols or strings that the import must load. `neighbours` share the process, but only
    findings that involve `paths` are reported. Raises `PackagingToolError` on bad input.
    """
    return run_audit(paths, list(sequence), list(require), neighbours)


def run_audit(
    paths: Paths,
    sequence: Sequence[Import | Load] = (),
    require: Sequence[str] = (),
    neighbours: Paths = (),
    progress: Progress | None = None,
    confirm: Callable[[Clash, Environment], Confirmation] | None = None,
) -> Report:
    knowledge = Knowledge()
    with open_inputs(paths, neighbours, progress, bool(require), knowledge.prepare) as inputs:
        models = [Model(environment) for environment in environments(inputs)]
        check_sequence(models, sequence)
        verdicts: Verdicts = []
        for model in models:
            if progress:
                progress("judging", len(verdicts), len(models))
            verdicts.append((model.environment, examine(model, knowledge, sequence, require)))
        copies = tuple(_copies(inputs, knowledge))
    findings = _findings(verdicts, confirm) if models else map(_nothing_native, require)
    main = (item for item in inputs if item.role is Role.MAIN)
    checked = tuple(Checked(input=item.label, elf_files=len(item.binaries)) for item in main)
    return Report(findings=tuple(findings), copies=copies, checked=checked)


def examine(
    model: Model,
    knowledge: Knowledge,
    sequence: Sequence[Import | Load] = (),
    require: Sequence[str] = (),
) -> list[Clash]:
    """Judge one installation, given its empty model."""
    with reading(", ".join(item.label for item in model.environment.inputs)):
        model = simulate(model, sequence)
        clashes = judge(Context(model, knowledge, require))
        # An order that fails may be one that the unparsed imports rule out.
        if model.plan.has_skipped and any(map(_rests_on_an_order, clashes)):
            clashes = judge(Context(simulate(exact(model)), knowledge, require))
    return clashes


def _rests_on_an_order(clash: Clash) -> bool:
    scenario = clash.scenario
    if not scenario or not scenario.python or clash.severity is Severity.NOTE:
        return False
    return clash.rule != "missing-registration" and isinstance(scenario.steps[-1], Import)


def to_finding(clash: Clash, environment: Environment) -> Finding:
    sources = dict.fromkeys(file.source.label for file in clash.files if file.is_given)
    return Finding(
        rule=clash.rule,
        severity=clash.severity,
        message=clash.message,
        fix=clash.fix,
        files=tuple(file.name for file in clash.files),
        names=tuple(clash.names),
        load_order=tuple(map(str, clash.scenario.steps)) if clash.scenario else (),
        library=clash.library.name if clash.library else "",
        evidence={file.name: evidence for file, evidence in clash.files.items()},
        bindings=tuple(
            Binding(source=hop.source.name, symbol=hop.symbol, target=hop.target.name)
            for hop in clash.hops
        ),
        inputs=tuple(sources) or tuple(i.label for i in environment.inputs if i.role is Role.MAIN),
    )


def _findings(
    verdicts: Verdicts, confirm: Callable[[Clash, Environment], Confirmation] | None
) -> list[Finding]:
    """Worst first. Builds for several Pythons that have one finding report it once."""
    found: dict[object, Finding] = {}
    for environment, clashes in verdicts:
        for clash in clashes:
            finding = to_finding(clash, environment)
            key = finding.rule, finding.severity, finding.files, finding.message
            if key in found:
                inputs = tuple(dict.fromkeys(found[key].inputs + finding.inputs))
                finding = replace(found[key], inputs=inputs)
            is_open = not finding.confirmation or finding.confirmation.status == "not-runnable"
            if confirm and finding.severity is Severity.ERROR and is_open:
                finding = replace(finding, confirmation=confirm(clash, environment))
            found[key] = finding
    return sorted(found.values(), key=lambda finding: -finding.severity.rank)


def _nothing_native(text: str) -> Finding:
    return Finding(
        rule="missing-registration",
        severity=Severity.ERROR,
        message=f"'{text}' is in none of the inputs: they hold no ELF file",
        fix="check that the build puts its native files into the wheel",
        names=(text,),
    )


def _copies(inputs: list[Input], knowledge: Knowledge) -> Iterator[Copy]:
    for item in inputs:
        for file in item.binaries if item.role is Role.MAIN else ():
            for copy in knowledge.copies(file).values():
                yield Copy(
                    library=copy.library.name,
                    version=copy.version,
                    file=file.name,
                    exported=len(copy.exported),
                    file_size=file.elf.size,
                    input=item.label,
                )
