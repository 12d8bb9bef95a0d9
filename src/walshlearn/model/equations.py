"""A model as equations."""

from walshlearn.core.outputs import OutputKind
from walshlearn.formats.printers.equations import format_equations, quote_name
from walshlearn.formats.printers.identifiers import format_comment
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.predictors import CircuitPredictor, ParitySum
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.logic.recovery.outputs import recover_outputs
from walshlearn.model.assessment import format_cost, format_test_results
from walshlearn.model.data import ModelData
from walshlearn.model.expressions import ModelExpressions
from walshlearn.utils.formatting import format_list

_MAX_NAMED_OUTPUTS = 32
_MAX_FORMULA_GATES = 40


def format_model_equations(model: ModelData, expressions: ModelExpressions) -> str:
    """Return the equations of all outputs of `model`, after comments on those that are doubtful."""
    blocks = [format_comment("#", comment) for comment in describe_caveats(model)]
    if expressions.roots:
        names = [model.outputs[index].name for index in expressions.roots]
        roots = list(expressions.roots.values())
        blocks.append(format_equations(expressions.graph, roots, model.input_names, names))
    return "\n".join(blocks + format_real_outputs(model))


def format_real_outputs(model: ModelData) -> list[str]:
    """Return the equation of each real output of `model`."""
    return [
        _format_sum(output.name, output.predictor, model.input_names)
        for output in model.outputs
        if isinstance(output.predictor, ParitySum)
    ]


def describe_origin(model: ModelData) -> list[str]:
    """Return the comments that head an export. The first marks it as a file to replace."""
    return [
        f"Learned from {format_cost(model)} by walshlearn.",
        *format_test_results(model, len(model.outputs)),
        *describe_caveats(model),
    ]


def describe_caveats(model: ModelData) -> list[str]:
    """Return a sentence for each group of outputs whose equation must not be taken at its word."""
    outputs = model.outputs
    groups = {
        "Approximate, with known errors": [
            each for each in outputs if each.known_wrong and not each.has_state
        ],
        "Not learned, because of state": [each for each in outputs if each.has_state],
        "Never changed in any query": [each for each in outputs if each.never_changed],
        "Bit 1 stands for the value -1, and bit 0 for +1": [
            each for each in outputs if each.kind == OutputKind.PLUS_MINUS
        ],
    }
    return [
        f"{caveat}: {format_list([each.name for each in group], _MAX_NAMED_OUTPUTS)}."
        for caveat, group in groups.items()
        if group
    ]


def format_formula(predictor: CircuitPredictor) -> str | None:
    """Return a small output as one expression, or None if it needs intermediate signals."""
    if predictor.cone.gate_count > _MAX_FORMULA_GATES:
        return None
    circuit = select_outputs(predictor.circuit, [predictor.output_index])
    graph = ExpressionGraph(circuit.n)
    text = format_equations(graph, recover_outputs(graph, circuit), circuit.input_names, ["y"])
    _, formula, *further_formulas = " ".join(text.split()).split(" = ")
    return None if further_formulas else formula


def _format_sum(name: str, predictor: ParitySum, input_names: tuple[str, ...]) -> str:
    lines = []
    terms = predictor.parities.iter_terms()
    for weight, term in zip(predictor.weights.tolist(), terms, strict=True):
        if not weight:
            continue
        parity = " ^ ".join(quote_name(input_names[index]) for index in term)
        factor = f" * spin({parity})" if term else ""
        lines.append(f"{'-' if weight < 0 else '+'} {abs(weight)!r}{factor}")
    text = "\n    ".join(lines).removeprefix("+ ") or "0.0"
    if link := predictor.link:
        text = f"interpolate({text},\n    {link.sums.tolist()},\n    {link.outputs.tolist()})"
    return f"{quote_name(name)} = {text}"
