"""The correspondence between a model's ports and those of the oracle that it is compared with."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.forbidden import Cube
from walshlearn.core.levels import BINARY_LEVELS, Levels, encode_level, normalize_value
from walshlearn.core.table import Table
from walshlearn.core.three_state import ENABLE_SUFFIX
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.model.data import ModelData
from walshlearn.oracles.adapters import OracleFunction
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_list

_GENERATED_NAME = re.compile(
    r"(?:[xyio]|p[io]|state|bad|constraint)\d+(?:_next)?(?:\.oe)?", re.IGNORECASE
)
_INDEX_PUNCTUATION = re.compile(r"[\s_\[\]<>()\\]")
# From strict to lenient: exact, as exported, any letter case, and d[0] for d_0 or d<0>.
_NORMALIZERS: tuple[Callable[[str], str], ...] = (
    str,
    unquote,
    lambda name: unquote(name).casefold(),
    lambda name: _INDEX_PUNCTUATION.sub("", unquote(name).casefold()),
)


@dataclass(frozen=True, kw_only=True)
class PortMap:
    """For each port of a model, the port of an oracle.

    Attributes:
        input_indices: The oracle's index of each model input.
        inverted_inputs: For each model input, whether the oracle's bit has the opposite meaning.
        output_indices: The oracle's index of each model output.
        oracle_output_count: The number of outputs that the oracle must return.
        notes: The pairs of ports that were matched although their names differ.
    """

    input_indices: IntArray
    inverted_inputs: BoolArray
    output_indices: IntArray
    oracle_output_count: int
    notes: tuple[str, ...]

    def map_inputs(self, inputs: BitMatrix) -> BitMatrix:
        """Convert input vectors of the model to those of the oracle."""
        words = inputs.words.copy()
        words[self.input_indices] = inputs.words
        words[self.input_indices[self.inverted_inputs]] ^= ~np.uint64(0)
        return BitMatrix(words, inputs.row_count)

    def map_cube(self, cube: Cube) -> Cube:
        """Convert a cube over the model's inputs to one over the oracle's."""
        return {
            int(self.input_indices[index]): value ^ int(self.inverted_inputs[index])
            for index, value in cube.items()
        }

    def align_circuit(self, circuit: Circuit, model: ModelData) -> Circuit:
        """Return the oracle's `circuit` with the ports of `model`."""
        builder = AigBuilder(model.n)
        model_indices = np.argsort(self.input_indices)
        input_literals = 2 * model_indices + 2 + self.inverted_inputs[model_indices]
        output_literals = builder.add_subcircuit(
            circuit.gates, circuit.outputs[self.output_indices], input_literals.tolist()
        )
        return builder.build_circuit(model.input_names, model.output_names, output_literals)


def match_ports(model: ModelData, oracle: OracleFunction, by_position: bool) -> PortMap:
    """Match ports by name unless `by_position`, and a table's levels by value.

    Args:
        model: The model to compare.
        oracle: Its `input_names` and `output_names`, if it has them, are matched.
        by_position: Whether to ignore the names.

    Raises:
        InputError: The numbers of ports, their names or their levels conflict.
    """
    notes: list[str] = []
    input_names = _get_names(oracle, "input_names")
    output_names = _get_names(oracle, "output_names")
    input_indices = list(range(model.n))
    output_indices = list(range(len(model.outputs)))
    if input_names is not None:
        _validate_count(model.input_names, input_names, "inputs")
        if not by_position:
            input_indices = match_names(model.input_names, input_names, "inputs", notes)
    if output_names is not None and by_position:
        _validate_count(model.output_names, output_names, "outputs")
    elif output_names is not None:
        # An exported output that has the name of an input gets the suffix _2.
        shared_names = set(model.input_names) & set(model.output_names) - set(output_names)
        original_names = {
            f"{name}_2{suffix}": name + suffix
            for name in shared_names
            for suffix in ("", ENABLE_SUFFIX)
        }
        output_names = [original_names.get(name, name) for name in output_names]
        output_indices = match_names(model.output_names, output_names, "outputs", notes)
    inverted_inputs = np.zeros(model.n, np.bool_)
    if isinstance(oracle, Table) and oracle.levels and model.levels:
        for index, name in enumerate(model.input_names):
            table_levels = oracle.levels[input_indices[index]]
            inverted_inputs[index] = _is_inverted(name, model.levels[index], table_levels)
    return PortMap(
        input_indices=np.array(input_indices, np.int64),
        inverted_inputs=inverted_inputs,
        output_indices=np.array(output_indices, np.int64),
        oracle_output_count=len(model.outputs if output_names is None else output_names),
        notes=tuple(notes),
    )


def match_names(
    model_names: Sequence[str],
    other_names: Sequence[str],
    kind: str,
    notes: list[str],
    other_owner: str = "the box",
) -> list[int]:
    """Return the index in `other_names` of each of `model_names`.

    If some name has no match, a side with only generated names is matched by position. Otherwise
    the unmatched ports are paired in order, provided that there is one pair, or that each pair has
    a generated name.

    Args:
        model_names: The model's ports.
        other_names: The ports to search. There may be more, if every model name has a match.
        kind: "inputs" or "outputs", for messages.
        notes: Receives a note on pairs whose names differ.
        other_owner: The owner of `other_names`, for messages.

    Raises:
        InputError: The counts or the names conflict.
    """
    matches = _match_equal_names(model_names, other_names)
    if len(matches) < len(model_names):
        _validate_count(model_names, other_names, kind, other_owner)
        if all(map(_is_generated, model_names)) or all(map(_is_generated, other_names)):
            if any(index != other_index for index, other_index in matches.items()):
                notes.append(f"The {kind} were matched by position: their names are only numbered")
            return list(range(len(model_names)))
        unmatched = [index for index in range(len(model_names)) if index not in matches]
        unused = sorted(set(range(len(other_names))) - set(matches.values()))
        pairs = [
            (model_names[index], other_names[other_index])
            for index, other_index in zip(unmatched, unused, strict=True)
        ]
        if len(pairs) > 1 and not all(any(map(_is_generated, pair)) for pair in pairs):
            model_only, other_only = map(format_list, zip(*pairs, strict=True))
            raise InputError(
                f"the model has the {kind} {model_only}, but {other_owner} has {other_only}: "
                "rename them, or match all ports in order with --by-position (by_position=True)"
            )
        matches.update(zip(unmatched, unused, strict=True))
        pair_list = format_list([f"{name} with {other_name}" for name, other_name in pairs])
        notes.append(f"These {kind} were paired although their names differ: {pair_list}")
    return [matches[index] for index in range(len(model_names))]


def _match_equal_names(model_names: Sequence[str], other_names: Sequence[str]) -> dict[int, int]:
    """Pair the indices of names that are equal, and unique, under one of the normalizers."""
    # An export writes "a b" as "a%20b", which can also be the name of another port of the model.
    decoded_names = list(map(unquote, other_names))
    missing_counts = [len(set(model_names) - set(each)) for each in (decoded_names, other_names)]
    if missing_counts[0] < missing_counts[1] and len(set(decoded_names)) == len(set(other_names)):
        other_names = decoded_names
    matches: dict[int, int] = {}
    for normalize in _NORMALIZERS:
        used = set(matches.values())
        keys = {
            index: normalize(name) for index, name in enumerate(model_names) if index not in matches
        }
        other_keys = {
            index: normalize(name) for index, name in enumerate(other_names) if index not in used
        }
        counts = Counter([*keys.values(), *other_keys.values()])
        indices = {key: index for index, key in other_keys.items() if counts[key] == 2}
        matches.update({index: indices[key] for index, key in keys.items() if key in indices})
    return matches


def _get_names(oracle: OracleFunction, attribute: str) -> list[str] | None:
    names = getattr(oracle, attribute, None)
    return None if names is None else list(map(str, names))


def _is_generated(name: str) -> bool:
    return _GENERATED_NAME.fullmatch(name) is not None


def _validate_count(
    model_names: Sequence[str], other_names: Sequence[str], kind: str, other_owner: str = "the box"
) -> None:
    if len(model_names) != len(other_names):
        raise InputError(
            f"the model has {len(model_names)} {kind}, but {other_owner} has {len(other_names)}: "
            f"{format_list(model_names)} against {format_list(other_names)}"
        )


def _is_inverted(name: str, model_levels: Levels, table_levels: Levels) -> bool:
    """Return whether the table's bit 0 of input `name` is the model's bit 1."""
    bits = [encode_level(normalize_value(level), model_levels) for level in table_levels]
    if bits in ([0, 1], [1, 0]):
        return bits == [1, 0]
    if BINARY_LEVELS in (model_levels, table_levels) and not set(model_levels) & set(table_levels):
        return False
    raise InputError(
        f"input {name} has the levels {' and '.join(model_levels)} in the model, "
        f"but {' and '.join(table_levels)} in the table"
    )
