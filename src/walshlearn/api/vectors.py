"""Input vectors that a user gives to `check` or `learn`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from walshlearn.api.port_matching import match_names
from walshlearn.bits.matrix import BitMatrix, pack_inputs
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.levels import Levels, encode_rows, get_column_names
from walshlearn.utils.errors import InputError


def encode_vectors(
    vectors: Any,
    parameter: str,
    input_names: Sequence[str],
    levels: Sequence[Levels],
    notes: list[str],
    by_position: bool = False,
) -> BitMatrix:
    """Convert `vectors` to bits: a data frame's columns by name, and levels by value.

    Args:
        vectors: Rows as `Model.predict` takes them.
        parameter: The argument's name, for messages.
        input_names: The name of each column of the result.
        levels: The levels of each input, or none.
        notes: Receives a note on columns that were matched although their names differ.
        by_position: Whether to ignore the names of a data frame's columns.

    Raises:
        InputError: `vectors` has no row, other columns, or an invalid value.
    """
    if (names := get_column_names(vectors)) and not by_position:
        indices = match_names(input_names, names, "inputs", notes, parameter)
        vectors = vectors[[names[index] for index in indices]]
    bits = encode_rows(np.asarray(vectors), input_names, levels)
    if bits.shape[1:] != (len(input_names),):
        shape = f"(rows, {len(input_names)})"
        raise InputError(f"{parameter} must have shape {shape}, not {bits.shape}")
    inputs = pack_inputs(bits, len(input_names))
    if not inputs.row_count:
        raise InputError(f"{parameter} must hold at least one row")
    return inputs


def validate_allowed(inputs: BitMatrix, parameter: str, forbidden: ForbiddenCubes) -> None:
    """Raise InputError, naming the argument `parameter`, if a row of `inputs` is forbidden."""
    if not (allowed := forbidden.is_allowed(inputs)).all():
        raise InputError(
            f"{parameter} must be allowed inputs, but row {allowed.argmin() + 1} is forbidden"
        )
