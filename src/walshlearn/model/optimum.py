"""The allowed inputs with the best predicted output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import pack_inputs
from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace
from walshlearn.core.levels import BINARY_LEVELS
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import format_level
from walshlearn.logic.predictors import ParitySum
from walshlearn.model.base import BaseOutput
from walshlearn.model.data import ModelData
from walshlearn.model.intervals import validate_confidence
from walshlearn.surrogate.conformal import Interval
from walshlearn.surrogate.search import ScoredRows, find_top_rows
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_table

MAX_COUNT = 10_000
_SIGNS = {"maximize": 1, "minimize": -1}


@dataclass(frozen=True, repr=False, eq=False)
class Optimum:
    """The result of `find_optimum`: allowed inputs, the best first.

    Attributes:
        input_names: The columns of `x`.
        x: The inputs as `predict` takes them, with shape (count, columns).
        values: Their predictions.
        lower: The lower end of each prediction interval. NaN if the data cannot support one.
        upper: The upper end.
        is_exhaustive: Whether all allowed inputs were compared. Otherwise it was a local search.
    """

    input_names: tuple[str, ...]
    x: NDArray[Any]
    values: FloatArray
    lower: FloatArray
    upper: FloatArray
    is_exhaustive: bool

    @classmethod
    def from_rows(
        cls,
        input_names: tuple[str, ...],
        x: NDArray[Any],
        values: FloatArray,
        interval: Interval | None,
        is_exhaustive: bool,
    ) -> Optimum:
        lower, upper = np.full((2, len(x)), np.nan) if interval is None else interval
        return cls(input_names, x, values, lower, upper, is_exhaustive)

    def __repr__(self) -> str:
        has_intervals = not np.isnan(self.lower).any()
        columns = {"prediction": self.values}
        if has_intervals:
            columns |= {"lower": self.lower, "upper": self.upper}
        rows = [
            [*map(format_level, row), *(f"{column[index]:.4g}" for column in columns.values())]
            for index, row in enumerate(self.x.tolist())
        ]
        lines = format_table(
            [*self.input_names, *columns], rows, "<" * len(self.input_names) + ">" * len(columns)
        )
        if not has_intervals:
            lines.append("The data cannot support an interval.")
        if not self.is_exhaustive:
            lines.append("These come from a local search: better inputs may exist.")
        return "\n".join(lines)


def validate_request(output: BaseOutput, objective: str, count: int, confidence: float) -> None:
    """Raise InputError unless `output` is real, and the other arguments are valid."""
    validate_confidence(confidence)
    if output.kind != OutputKind.REAL:
        raise InputError(f"find_optimum needs a real output, but {output.name} is Boolean")
    if not isinstance(objective, str) or objective not in _SIGNS:
        raise InputError(f"objective must be 'maximize' or 'minimize', not {objective!r}")
    if (
        isinstance(count, bool)
        or not isinstance(count, int | np.integer)
        or not 0 < count <= MAX_COUNT
    ):
        raise InputError(f"count must be an integer from 1 to {MAX_COUNT:,}, not {count!r}")


def find_best_codes(
    predict_values: Callable[[IntArray], FloatArray],
    constraints: LevelConstraints,
    objective: str,
    count: int,
) -> ScoredRows:
    """Return the `count` allowed rows of codes with the best values."""
    sign = _SIGNS[objective]
    rng = np.random.default_rng(0)
    return find_top_rows(lambda codes: sign * predict_values(codes), constraints, count, rng)


def find_best_bits(model: ModelData, objective: str, count: int) -> ScoredRows:
    """Return the `count` allowed input vectors on which the only output of `model` is best."""
    predictor = model.outputs[0].predictor
    assert isinstance(predictor, ParitySum)
    cubes = model.forbidden.cubes
    is_varied = np.zeros(model.n, np.bool_)
    is_varied[[*predictor.parities.support, *(index for cube in cubes for index in cube)]] = True
    # Inputs that nothing reads stay 0, except enough of them to give `count` rows that tie.
    is_free = ~is_varied
    is_free[[index for index, _, _ in model.aliases]] = False
    is_varied[np.flatnonzero(is_free)[: int(count).bit_length()]] = True
    is_varied[0] |= not is_varied.any()
    positions = np.cumsum(is_varied) - 1
    constraints = LevelConstraints(
        InputSpace.from_levels([(False, True)] * int(is_varied.sum())),
        [{int(positions[index]): bit for index, bit in cube.items()} for cube in cubes],
    )

    def expand_codes(codes: IntArray) -> NDArray[Any]:
        bits = np.zeros((len(codes), model.n), np.uint8)
        bits[:, is_varied] = codes
        for index, source, is_inverted in model.aliases:
            bits[:, index] = is_inverted if source is None else bits[:, source] ^ is_inverted
        return bits

    # The link is monotone, and the sum also orders the inputs on its plateaus.
    def compute_sums(codes: IntArray) -> FloatArray:
        inputs = pack_inputs(expand_codes(codes), model.n)
        return predictor.parities.evaluate_sum(predictor.weights, inputs)

    best = find_best_codes(compute_sums, constraints, objective, count)
    return best._replace(codes=expand_codes(best.codes))


def decode_bits(model: ModelData, bits: NDArray[Any]) -> NDArray[Any]:
    """Return `bits` as the values of the user's table, if it had other values than bits."""
    if set(model.levels) <= {BINARY_LEVELS}:
        return bits
    low_levels, high_levels = np.array(model.levels).T
    return np.asarray(np.where(bits, high_levels, low_levels))
