"""`fit`: learning from examples alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.api.examples import read_examples
from walshlearn.api.partial_tables import fit_partial_table
from walshlearn.api.settings import Settings, validate_integer
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.outputs import OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.properties import OracleProperties
from walshlearn.core.table import Table
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.pipeline.aliasing import list_input_aliases
from walshlearn.pipeline.boolean_fitting import fit_boolean_model
from walshlearn.pipeline.gate_limit import require_boolean_outputs
from walshlearn.pipeline.level_fitting import compute_level_weights, fit_categorical_model
from walshlearn.pipeline.variable_inference import LevelInputs
from walshlearn.utils.errors import InputError

_MEAN_REPEATS = 8
_MAX_EXACT_REPEATS = 2**20


def fit(
    x: ArrayLike | Table,
    y: ArrayLike | None = None,
    *,
    degree: int | None = None,
    names: Sequence[str] | None = None,
    kind: Literal["boolean", "real"] | None = None,
    max_gates: int | None = None,
    seed: int = 0,
) -> Model | CategoricalModel:
    """Learn a model from existing examples, without queries.

    Rows may be repeated or far from uniform. Those with a missing value (NaN, None, NA or masked)
    are dropped.

    Args:
        x: Inputs of shape (rows, n), such as a DataFrame; a list of sequences of equal length; or
            a table from `read_table`. A column may hold two values, labels or numbers.
        y: Outputs of shape (rows,) or (rows, outputs). Omit it if `x` is a table.
        degree: The maximum number of inputs in a term. Unbounded by default.
        names: The n input names. By default, the column names of `x`.
        kind: "boolean" or "real". By default, it is inferred from the values of each output.
        max_gates: The most AND gates that the exported netlist may have. The result is the most
            accurate model that fits. Inputs and outputs must be Boolean.
        seed: Seeds the train/test split and the learners.

    Returns:
        A `Model` if all inputs have two values, and otherwise a `CategoricalModel`. Its `error` is
        measured on held-out rows, each with all its repeats, so it applies to new inputs from the
        distribution of `x`. No row is held out of a complete truth table, or of a small two-level
        design.

    Raises:
        InputError: An argument is invalid, or every row has a missing value.

    >>> x = np.random.default_rng(0).random((500, 12)) < 0.5
    >>> model = fit(x, 3.0 * (x[:, 0] ^ x[:, 5]), degree=2)
    >>> {term: round(value, 9) for term, value in model.spectrum.items()}
    {(): 1.5, (0, 5): -1.5}
    """
    settings = Settings.from_options({"kind": kind, "seed": seed})
    if max_gates is not None:
        max_gates = validate_integer("max_gates", max_gates, 0)
    if isinstance(x, Table) and y is None and x.is_specified is not None:
        return fit_partial_table(
            x, fit, degree=degree, names=names, kind=kind, max_gates=max_gates, seed=seed
        )
    return fit_examples(*read_examples(x, y, names), settings, degree, max_gates=max_gates)


def fit_examples(
    properties: OracleProperties,
    inputs: BitMatrix | LevelInputs,
    values: NDArray[Any],
    settings: Settings,
    degree: int | None,
    *,
    weights: FloatArray | None = None,
    max_gates: int | None = None,
) -> Model | CategoricalModel:
    """Do the work of `fit` on the result of `read_examples`, with positive row `weights`."""
    max_degree = None if degree is None else validate_integer("degree", degree, 0)
    outputs = OutputBatch.from_array(values)
    encoding = infer_encoding(outputs, settings.kind)
    if max_gates is not None:
        if not isinstance(inputs, BitMatrix):
            raise InputError("max_gates needs inputs of two values each, since a netlist has bits")
        require_boolean_outputs(encoding)
    if isinstance(inputs, BitMatrix):
        if weights is not None:
            row_indices = _convert_weights_to_repeats(weights)
            inputs = inputs.select_rows(row_indices)
            outputs = outputs.select_rows(row_indices)
        boolean_model = fit_boolean_model(
            properties,
            inputs,
            outputs,
            encoding,
            max_degree=max_degree,
            max_gates=max_gates,
            seed=settings.seed,
        )
        return replace(boolean_model, aliases=list_input_aliases(inputs))
    model = fit_categorical_model(
        properties,
        inputs,
        outputs,
        encoding,
        max_degree=max_degree,
        seed=settings.seed,
        weights=None if weights is None else weights / weights.mean(),
    )
    return replace(model, level_weights=compute_level_weights(inputs))


def _convert_weights_to_repeats(weights: FloatArray) -> IntArray:
    """Return row indices in proportion to `weights`: exactly, if those are moderate integers."""
    if (weights % 1).any() or weights.sum() > max(_MAX_EXACT_REPEATS, _MEAN_REPEATS * len(weights)):
        weights = weights * (_MEAN_REPEATS / weights.mean())
    counts = np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.int64)
    return np.repeat(np.arange(len(weights)), counts)


def infer_encoding(outputs: OutputBatch, kind: str | None) -> OutputEncoding:
    """Return the encoding of `outputs`, or raise InputError if it contradicts `kind`."""
    encoding = OutputEncoding(outputs, kind == "real")
    encoding.observe_batch(outputs)
    real_indices = np.flatnonzero(encoding.kinds == OutputKind.REAL)
    if kind == "boolean" and len(real_indices):
        raise InputError(
            "kind='boolean' needs outputs that are all 0/1 or all +1/-1, "
            f"but output {real_indices[0]} has other values"
        )
    return encoding
