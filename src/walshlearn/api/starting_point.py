"""The arguments `initial_model` and `examples` of `learn`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.api.port_matching import match_names
from walshlearn.api.settings import Settings
from walshlearn.api.vectors import encode_vectors, validate_allowed
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core import ports
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.model.assessment import format_cost
from walshlearn.model.model import Model
from walshlearn.oracles.adapters import OracleFunction, create_oracle
from walshlearn.pipeline.continuation import StartingPoint
from walshlearn.pipeline.initial_model import InitialModel
from walshlearn.utils.errors import InputError


@dataclass(frozen=True)
class PreparedRun:
    """The arguments of a run that may start from a model or from examples.

    Attributes:
        input_count: The box's number of inputs, or None to read its attribute `n`.
        settings: The user's, with the initial model's port names and forbidden inputs.
        start: The model and the examples, in the box's port order.
        job_suffix: Distinguishes the run in a journal. Empty if `start` is.
    """

    input_count: int | None
    settings: Settings
    start: StartingPoint
    job_suffix: str = ""


def prepare_run(
    box: OracleFunction,
    input_count: int | None,
    settings: Settings,
    initial_model: object,
    examples: ArrayLike | None,
) -> PreparedRun:
    """Validate `initial_model` and `examples`, and match them to the ports of `box`.

    Raises:
        InputError: The ports conflict, or an example is invalid, forbidden or over the budget.
    """
    if initial_model is None and examples is None:
        return PreparedRun(input_count, settings, StartingPoint())
    if not isinstance(initial_model, Model | None):
        raise InputError(
            "initial_model must be a model of two-valued inputs from learn, fit or load, "
            f"not a {type(initial_model).__name__}"
        )
    if input_count is None and initial_model and not hasattr(box, "n"):
        input_count = initial_model.n
    properties = create_oracle(box, input_count).properties
    input_names = properties.input_names
    if settings.names is not None:
        input_names = ports.validate_names(settings.names, len(input_names), "names")
    notes: list[str] = []
    initial = None
    input_indices = np.arange(len(input_names))
    digest = sha256()
    if initial_model:
        notes.append(f"Continued from a model of {format_cost(initial_model)}")
        output_names = settings.output_names or properties.output_names
        initial = _match_model(initial_model, input_names, output_names, notes)
        input_indices = initial.input_indices
        if settings.names is None and not hasattr(box, "input_names"):
            input_names = tuple(initial_model.input_names[each] for each in input_indices.argsort())
        digest.update(_serialize_model(initial_model) + repr(settings.seed).encode())
        settings = replace(
            settings,
            names=input_names,
            output_names=output_names or initial_model.output_names,
            forbid=_merge_forbidden(initial, settings, input_names),
            # The earlier run's seed would repeat its queries.
            seed=int(digest.hexdigest(), 16),
        )
    inputs = None
    if examples is not None:
        column_names = initial_model.input_names if initial_model else input_names
        levels = [properties.levels[index] for index in input_indices if properties.levels]
        if initial_model and not levels:
            levels = list(initial_model.levels)
        inputs = encode_vectors(examples, "examples", column_names, levels, notes)
        inputs = BitMatrix(inputs.words[input_indices.argsort()], inputs.row_count)
        _validate_examples(inputs, settings, input_names)
        digest.update(inputs.to_array().tobytes())
    start = StartingPoint(initial_model=initial, examples=inputs, notes=tuple(notes))
    return PreparedRun(input_count, settings, start, f" from {digest.hexdigest()}")


def _match_model(
    model: Model, input_names: Sequence[str], output_names: Sequence[str] | None, notes: list[str]
) -> InitialModel:
    """Match ports by name. The box may have further outputs, but no further inputs."""
    try:
        if len(input_names) != model.n:
            raise InputError(f"the model has {model.n} inputs, but the box has {len(input_names)}")
        input_indices = match_names(model.input_names, input_names, "inputs", notes)
        box_output_names = list(map(str, output_names or model.output_names))
        output_indices = match_names(model.output_names, box_output_names, "outputs", notes)
    except InputError as error:
        raise InputError(f"initial_model does not fit the box: {error}") from None
    return InitialModel(
        model=model,
        input_indices=np.array(input_indices, np.int64),
        output_indices=np.array(output_indices, np.int64),
        is_matched_by_name=output_names is not None,
    )


def _merge_forbidden(
    initial: InitialModel, settings: Settings, input_names: Sequence[str]
) -> list[dict[int, int]]:
    """What was unsafe for the earlier run is unsafe now."""
    cubes = [
        {int(initial.input_indices[index]): value for index, value in cube.items()}
        for cube in initial.model.forbidden.cubes
    ]
    cubes += ForbiddenCubes.from_combinations(settings.forbid, input_names).cubes
    return list({frozenset(cube.items()): cube for cube in cubes}.values())


def _validate_examples(inputs: BitMatrix, settings: Settings, input_names: Sequence[str]) -> None:
    forbidden = ForbiddenCubes.from_combinations(settings.forbid, input_names)
    validate_allowed(inputs, "examples", forbidden)
    if settings.budget and inputs.row_count >= settings.budget:
        raise InputError(
            f"budget is {settings.budget:,}, but must exceed the {inputs.row_count:,} rows of "
            "examples, which are all queried"
        )


def _serialize_model(model: Model) -> bytes:
    """Return bytes that distinguish `model` from any other that a journal may have seen."""
    parts = [repr((model.input_names, model.output_names, model.queries)).encode()]
    circuits = {}
    for output in model.outputs:
        parts.append(output.spectrum.coefficients.tobytes())
        if isinstance(predictor := output.predictor, CircuitPredictor):
            circuits[predictor.circuit] = predictor.circuit.gates.tobytes()
            parts.append(predictor.circuit.outputs[predictor.output_index].tobytes())
        else:
            parts.append(predictor.weights.tobytes())
    return b"".join([*parts, *circuits.values()])
