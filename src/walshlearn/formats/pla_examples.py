"""A PLA file as a table of examples."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.bits.sampling import decode_integers
from walshlearn.core.table import Table
from walshlearn.formats import dont_cares
from walshlearn.formats.pla import build_pla_circuit
from walshlearn.formats.pla_syntax import PlaFile, parse_pla
from walshlearn.formats.truth_tables import note_dont_care_outputs
from walshlearn.utils.errors import FormatError


def read_pla_examples(path: str | PathLike[str]) -> Table:
    """Read the inputs for which a PLA file specifies an output.

    Those are its rows if it lists both values of the outputs, and otherwise all 2^n inputs.

    Raises:
        FormatError: The file is malformed, or its minterms exceed the size limit.
    """
    pla = parse_pla(Path(path))
    if not pla.input_names:
        raise FormatError(pla.path, pla.header_line, "the file declares no inputs")
    notes = list(pla.notes)
    cubes, symbols = pla.to_arrays()
    has_minterms = not (cubes == dont_cares.DONT_CARE).any()
    # A cover has no use for a row whose outputs are all 0.
    is_untyped_list = pla.type is None and has_minterms and (symbols == b"0").all(axis=1).any()
    if is_untyped_list:
        notes.append("the file has no .type, and its rows are read as examples, as for .type fr")
    lines = None
    if len(cubes) and (is_untyped_list or pla.type in ("fr", "fdr")):
        y = np.select([symbols == b"1", symbols == b"0"], [1.0, 0.0], np.nan)
        if has_minterms:
            # Examples may be noisy, so repeats that differ are no error.
            x = cubes == 1
            lines = pla.lines
        else:
            expansion = dont_cares.Expansion.from_cubes(cubes, y.shape[1], pla.path, pla.lines)
            x = expansion.minterms
            y = expansion.merge_outputs(y)
    else:
        x, y = _evaluate_all_inputs(pla)
    note_dont_care_outputs(y, pla.output_names, notes)
    y = y if np.isnan(y).any() else y.astype(np.bool_)
    y = y[:, 0] if len(pla.output_names) == 1 else y
    return Table(x, y, pla.input_names, pla.output_names, (), tuple(notes), str(path), lines)


def _evaluate_all_inputs(pla: PlaFile) -> tuple[BoolArray, NDArray[Any]]:
    """Return the complete truth table of a cover, with NaN for its don't-cares."""
    input_count = len(pla.input_names)
    max_rows = dont_cares.compute_max_rows(input_count, len(pla.output_names))
    if 2**input_count > max_rows:
        cause = (
            f"the file defines all 2^{input_count} inputs, which is over the limit of {max_rows:,} "
            "rows: use learn, or add .type fr if its rows are examples"
        )
        raise FormatError(pla.path, pla.header_line, cause)
    circuit = build_pla_circuit(pla)
    x = decode_integers(input_count, np.arange(2**input_count)).to_array()
    y = circuit(x).astype(np.float32)
    if circuit.dont_cares:
        y[circuit.dont_cares(x)] = np.nan
    return x, y
