"""A model's Boolean outputs as minimal sums of products."""

from dataclasses import replace
from pathlib import Path

from walshlearn.formats import two_level
from walshlearn.formats.atomic import write_atomically
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.logic.predictors import ParitySum
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.logic.two_level.cover import Cover
from walshlearn.logic.two_level.minimization import minimize_output
from walshlearn.logic.two_level.solver import CoverLimitError
from walshlearn.model.data import ModelData
from walshlearn.model.equations import describe_caveats, describe_origin, format_real_outputs
from walshlearn.model.export import build_netlist
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import escape_unprintable, format_list

SUFFIXES = (".eqn", ".pla")
MAX_PRODUCTS = 2500
"""For one output, before redundant products are removed."""
MAX_ON_SET_PRODUCTS = 10_000
"""The same in a PLA file, for an output whose complement is within `MAX_PRODUCTS`."""
_MAX_NAMED_OUTPUTS = 32


def format_model_sums(model: ModelData) -> str:
    """Return a sum of products for each Boolean output, and each real one's weighted sum.

    Raises:
        InputError: An output has no cover within the limits.
    """
    outputs = tuple(each for each in model.outputs if not isinstance(each.predictor, ParitySum))
    circuit = build_netlist(replace(model, outputs=outputs))
    logic = _build_logic(circuit, _minimize_outputs(circuit), describe_caveats(model))
    blocks = [two_level.format_sums_of_products(logic), *format_real_outputs(model)]
    return "\n".join(filter(None, blocks))


def export_sums(model: ModelData, path: Path) -> Circuit:
    """Write `model` to `path`, which ends in one of `SUFFIXES`, and return the file's gates.

    Raises:
        InputError: An output is real or has no cover within the limits, or `path` is not writable.
    """
    circuit = build_netlist(model)
    covers = _minimize_outputs(circuit)
    format_file = two_level.format_eqn
    if path.suffix.lower() == ".pla":
        format_file = two_level.format_pla
        covers = [_cover_on_set(circuit, index, cover) for index, cover in enumerate(covers)]
    logic = _build_logic(circuit, covers, describe_origin(model))
    write_atomically(path, format_file(logic).encode())
    return _build_cover_circuit(circuit, covers)


def _minimize_outputs(circuit: Circuit) -> list[Cover]:
    """The largest output comes first, so that a refusal does not wait for the others."""
    cones = [select_outputs(circuit, [index]) for index in range(len(circuit.outputs))]
    covers = {}
    for cone in sorted(cones, key=lambda each: -len(each.gates)):
        try:
            covers[cone] = minimize_output(cone, MAX_PRODUCTS)
        except CoverLimitError:
            raise InputError(
                f"output {escape_unprintable(cone.output_names[0])} has no small sum of products: "
                f"none of up to {MAX_PRODUCTS:,} products was found in either polarity. Parities "
                "and arithmetic need the default equations, or a netlist"
            ) from None
    return [covers[cone] for cone in cones]


def _cover_on_set(circuit: Circuit, index: int, cover: Cover) -> Cover:
    """Return `cover` in positive polarity: PLA readers do not agree on what `.phase` means."""
    if not cover.is_inverted:
        return cover
    name = circuit.output_names[index]
    function = _build_cover_circuit(select_outputs(circuit, [index]), [cover])
    try:
        return minimize_output(function, MAX_ON_SET_PRODUCTS, allow_inversion=False)
    except CoverLimitError:
        raise InputError(
            f"a .pla file lists where an output is 1, which for {escape_unprintable(name)} takes "
            f"over {MAX_ON_SET_PRODUCTS:,} products. Export to .eqn, which holds its complement "
            f"in {len(cover.products):,}"
        ) from None


def _build_cover_circuit(circuit: Circuit, covers: list[Cover]) -> Circuit:
    """Return the gates of `covers`, with the ports of `circuit`."""
    builder = AigBuilder(circuit.n)
    literals = [cover.emit_nodes(builder) for cover in covers]
    return builder.build_circuit(circuit.input_names, circuit.output_names, literals)


def _build_logic(
    circuit: Circuit, covers: list[Cover], comments: list[str]
) -> two_level.TwoLevelLogic:
    pairs = zip(circuit.output_names, covers, strict=True)
    if names := [name for name, cover in pairs if not cover.is_minimum]:
        listing = format_list(names, _MAX_NAMED_OUTPUTS)
        comments = [*comments, f"Not proven to have the fewest products: {listing}."]
    return two_level.TwoLevelLogic(circuit.input_names, circuit.output_names, covers, comments)
