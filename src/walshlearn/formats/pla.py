"""A PLA file as a two-level circuit. An output is 1 on its on-set alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.formats.dont_cares import DONT_CARE, Cubes, create_conflict_error
from walshlearn.formats.netlist import validate_gate_count
from walshlearn.formats.pla_syntax import PlaFile, parse_pla
from walshlearn.logic.circuit import FALSE, AigBuilder, Circuit

_MAX_COMPARED_LITERALS = 10**10
_MAX_CHUNK_PAIRS = 2**22


def read_pla(path: Path) -> Circuit:
    """Read a PLA file as a circuit, with its don't-cares."""
    return build_pla_circuit(parse_pla(path))


def build_pla_circuit(pla: PlaFile) -> Circuit:
    """Return the circuit of `pla`.

    Raises:
        FormatError: An on-set intersects its off-set, or the gates exceed the size limit.
    """
    pla_type = pla.type or "fd"
    names = pla.input_names, pla.output_names
    builder = AigBuilder(len(pla.input_names))
    if pla_type in ("r", "dr"):
        outputs = [literal ^ 1 for literal in _add_covers(pla, builder, "0-"[: len(pla_type)])]
    else:
        outputs = _add_covers(pla, builder, "1")
    circuit = Circuit(*names, builder.get_gates(), np.array(outputs, np.int64), pla.notes)
    dont_cares = _add_covers(pla, builder, "-" if "d" in pla_type else "")
    if pla_type in ("fr", "fdr"):
        _validate_disjoint_sets(pla)
        dont_cares = [
            builder.add_or(free, builder.add_or(on, off) ^ 1)
            for free, on, off in zip(
                dont_cares, outputs, _add_covers(pla, builder, "0"), strict=True
            )
        ]
    if not any(dont_cares):
        return circuit
    note = "The outputs have don't-cares, where they may take any value"
    return replace(
        circuit, notes=(*pla.notes, note), dont_cares=builder.build_circuit(*names, dont_cares)
    )


def _add_covers(pla: PlaFile, builder: AigBuilder, symbols: str) -> list[int]:
    """Return the literal of each output's sum of the cubes that have one of `symbols` for it.

    Raises:
        FormatError: The gates exceed the size limit.
    """
    input_count = builder.n
    cubes = [cube for cube in pla.cubes if any(symbol in cube[input_count:] for symbol in symbols)]
    literal_count = sum(
        input_count - cube.count("-", 0, input_count) + cube.count(symbols[0], input_count)
        for cube in cubes
    )
    # This early estimate assumes that structural hashing saves at most half of the gates.
    validate_gate_count(pla.path, pla.header_line, literal_count // 2)
    sums = [FALSE] * len(pla.output_names)
    for cube in cubes:
        product = builder.add_cube(cube[:input_count], builder.input_literals)
        for index, symbol in enumerate(cube[input_count:]):
            if symbol not in symbols:
                continue
            if pla.type == "esop":
                sums[index] = builder.add_parity([sums[index], product])
            else:
                sums[index] = builder.add_or(sums[index], product)
        validate_gate_count(pla.path, pla.header_line, len(builder))
    return sums


def _validate_disjoint_sets(pla: PlaFile) -> None:
    """Raise FormatError, with both lines, if two cubes give an input different outputs."""
    cubes, symbols = pla.to_arrays()
    for column in symbols.T:
        on_rows = np.flatnonzero(column == b"1")
        off_rows = np.flatnonzero(column == b"0")
        if pair := _find_intersection(cubes, on_rows, off_rows, len(pla.output_names)):
            first_line, second_line = sorted(pla.lines[list(pair)].tolist())
            minterm = (cubes[list(pair)] == 1).any(axis=0)
            raise create_conflict_error(pla.path, first_line, second_line, minterm)


def _find_intersection(
    cubes: Cubes, first_rows: IntArray, second_rows: IntArray, output_count: int
) -> tuple[int, int] | None:
    """Return one of `first_rows` and one of `second_rows` whose cubes intersect, if there are any.

    Minterms are compared by sorting. Other cubes are compared in pairs, up to a limit on the work.
    """
    if not (pair_count := len(first_rows) * len(second_rows)):
        return None
    if cubes.size and not (cubes == DONT_CARE).any():
        keys = BitMatrix.from_array(cubes == 1).to_row_keys()
        _, first, second = np.intersect1d(keys[first_rows], keys[second_rows], return_indices=True)
        return (first_rows[first[0]], second_rows[second[0]]) if len(first) else None
    if pair_count * cubes.shape[1] * output_count > _MAX_COMPARED_LITERALS:
        return None
    opposites = np.hstack([cubes[second_rows] == 1, cubes[second_rows] == 0]).astype(np.float32)
    for rows in np.array_split(first_rows, pair_count // _MAX_CHUNK_PAIRS + 1):
        distances = np.hstack([cubes[rows] == 0, cubes[rows] == 1]) @ opposites.T
        for first_index, second_index in np.argwhere(distances == 0):
            return rows[first_index], second_rows[second_index]
    return None
