"""`check`: does a model answer as a box does?"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from walshlearn.api.comparison import Comparator, Comparison
from walshlearn.api.comparison_job import ComparisonJob, TestPlan
from walshlearn.api.comparison_mask import add_missing_enables, build_dont_care_mask
from walshlearn.api.port_matching import PortMap, match_ports
from walshlearn.api.runner import run_job
from walshlearn.api.settings import Options, Settings
from walshlearn.api.vectors import encode_vectors, validate_allowed
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.table import Table
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.model.model import Model
from walshlearn.netlist.proof import prove_equivalence
from walshlearn.oracles.adapters import Device, OracleFunction
from walshlearn.pipeline.schedule import SCHEDULE
from walshlearn.utils.errors import BoxError, InputError
from walshlearn.utils.formatting import format_count, format_list

_DEFAULT_TESTS = 100_000
_DEFAULT_CIRCUIT_TESTS = 3_000_000
_DEFAULT_PROOF_SECONDS = 60.0


def check(
    model: Model,
    box: OracleFunction,
    vectors: ArrayLike | None = None,
    *,
    budget: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    forbid: Sequence[Mapping[Any, int]] = (),
    executor: Executor | None = None,
    by_position: bool = False,
) -> Comparison:
    """Compare a model with a box.

    The tests are every input if the budget allows, and else fresh uniform, skewed and boundary
    inputs. Against a circuit, a proof follows. An output is not compared where either side
    has a don't-care for it, or does not drive it.

    Args:
        model: The model.
        box: The box. Where both have port names, ports are matched by name.
        vectors: The only inputs to test, as `Model.predict` takes them.
        budget: The maximum number of queries. By default, all rows of a table.
        time_limit: The maximum number of seconds, proof included.
        seed: The seed of the tests.
        batch_size: The maximum number of rows in one call of the box.
        forbid: Combinations of the model's inputs that, like the model's own forbidden ones, are
            neither queried nor compared.
        executor: Runs the queries in parallel.
        by_position: Match ports in order, whatever their names.

    Returns:
        The verdict and its evidence.

    Raises:
        InputError: The ports do not match, or no difference was found but the model has outputs
            with state, which cannot be compared.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model of Boolean inputs, not {type(model).__name__}")
    stateful_outputs = format_list([output.name for output in model.outputs if output.has_state])
    if all(output.has_state for output in model.outputs):
        raise InputError(f"no verdict: {stateful_outputs} has state, so the model did not learn it")
    model, box = add_missing_enables(model, box)
    if isinstance(box, Device):
        box.reply_parser.expect_outputs(model.output_names)
    port_map = match_ports(model, box, by_position)
    notes = list(port_map.notes)
    forbidden = ForbiddenCubes.from_combinations(
        [*model.forbidden.cubes, *forbid], model.input_names
    )
    vector_inputs = None
    if vectors is not None:
        vector_inputs = encode_vectors(
            vectors, "vectors", model.input_names, model.levels, notes, by_position
        )
        validate_allowed(vector_inputs, "vectors", forbidden)
    if isinstance(box, Table) and budget is None:
        budget = max(len(box.x), vector_inputs.row_count if vector_inputs else 0)
    limits = Options(budget=budget, time_limit=time_limit, seed=seed, batch_size=batch_size)
    querying = Options(forbid=list(map(port_map.map_cube, forbidden.cubes)), executor=executor)
    settings = Settings.from_options(limits | querying)
    is_boolean = all(output.kind != OutputKind.REAL for output in model.outputs)
    can_prove = isinstance(box, Circuit) and vector_inputs is None and is_boolean
    default_count = _DEFAULT_CIRCUIT_TESTS if isinstance(box, Circuit) else _DEFAULT_TESTS
    comparator = Comparator(model, port_map, build_dont_care_mask(model, box, port_map))
    plan = TestPlan(
        model=model,
        port_map=port_map,
        forbidden=forbidden,
        vectors=vector_inputs,
        test_count=settings.budget or default_count,
        deadline=SCHEDULE.check_tests - (SCHEDULE.check_proof_duration if can_prove else 0),
    )
    try:
        result = run_job(box, model.n, settings, "check", partial(ComparisonJob, plan, comparator))
    except BoxError as error:
        # A difference stands even if the box failed later in the same batch.
        if comparator.result:
            raise
        result = vars(error)["model"]
    if result and result.exhaustive and is_boolean and isinstance(box, Circuit | Table):
        result = replace(result, verdict="proven equal")
    elif result and can_prove and isinstance(box, Circuit):
        timeout = (
            SCHEDULE.check_proof_duration * time_limit if time_limit else _DEFAULT_PROOF_SECONDS
        )
        proven = _run_proof(model, box, port_map, comparator, forbidden, timeout)
        result = replace(proven, notes=result.notes)
    if result and stateful_outputs:
        raise InputError(
            f"no verdict: {stateful_outputs} has state, so the model did not learn it. "
            f"The other outputs show no difference in {format_count(result.tests, 'test')}"
        )
    if result.verdict == "no difference" and not result.exhaustive:
        result = replace(result, constant_outputs=comparator.get_constant_outputs())
    if forbidden:
        notes.append("Forbidden inputs were not compared")
    if comparator.dont_cares:
        notes.append("Don't-cares and the values of undriven outputs were not compared")
    return replace(result, notes=(*result.notes, *notes))


def _run_proof(
    model: Model,
    circuit: Circuit,
    port_map: PortMap,
    comparator: Comparator,
    forbidden: ForbiddenCubes,
    timeout: float,
) -> Comparison:
    """Try to prove equality on the allowed inputs, for the outputs without state."""
    indices = [index for index, output in enumerate(model.outputs) if not output.has_state]
    sides = model.netlist(), port_map.align_circuit(circuit, model)
    first, second = (
        _mask_outputs(side, indices, forbidden, comparator.dont_cares) for side in sides
    )
    proof = prove_equivalence(first, second, timeout)
    if proof.counterexample is not None:
        inputs = BitMatrix.from_bit_string(proof.counterexample)
        outputs = OutputBatch.from_bits(circuit.simulate(port_map.map_inputs(inputs)))
        comparator.compare_batch(inputs, outputs)
    verdict = {"proven": "proven equal", "refuted": "differs"}.get(proof.status, "no difference")
    return replace(comparator.result, verdict=verdict, proof=proof.status)


def _mask_outputs(
    circuit: Circuit,
    output_indices: list[int],
    forbidden: ForbiddenCubes,
    dont_cares: Circuit | None,
) -> Circuit:
    """Return the selected outputs of `circuit`, as 0 on forbidden inputs and `dont_cares`."""
    builder = AigBuilder(circuit.n)
    outputs = builder.add_subcircuit(
        circuit.gates, circuit.outputs[output_indices], builder.input_literals
    )
    if dont_cares:
        ignored = builder.add_subcircuit(
            dont_cares.gates, dont_cares.outputs[output_indices], builder.input_literals
        )
        outputs = [builder.add_and(a, b ^ 1) for a, b in zip(outputs, ignored, strict=True)]
    allowed = forbidden.emit_allowed_literal(builder)
    names = [circuit.output_names[index] for index in output_indices]
    return builder.build_circuit(
        circuit.input_names, names, [builder.add_and(literal, allowed) for literal in outputs]
    )
