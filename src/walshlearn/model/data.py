"""The data of a model and of each of its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.levels import Levels
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.predictors import (
    CircuitPredictor,
    Predictor,
    create_batch_predictor,
    merge_circuits,
)
from walshlearn.model.base import BaseModel, BaseOutput
from walshlearn.model.histogram import Histogram
from walshlearn.model.logic_spectrum import compute_logic_spectrum

InputAlias = tuple[int, int | None, bool]
"""An input's index, that of the input which it equals or None for 0, and whether it is inverted."""


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputModel(BaseOutput):
    """The learned function of one output of Boolean inputs.

    Attributes:
        spectrum: The Fourier coefficients that learning found, whose sum h(x) is the score.
        predictor: Computes its predictions.
        histogram: The distribution of h(x) in the tests of a Boolean output.
        has_logic_spectrum: Whether the learned logic describes the oracle better than `spectrum`.
        dont_cares: A circuit of one output, which is 1 where the oracle allowed any value.
    """

    spectrum: Spectrum
    predictor: Predictor
    histogram: Histogram | None = None
    has_logic_spectrum: bool = False
    dont_cares: Circuit | None = None

    @cached_property
    def reported_spectrum(self) -> Spectrum:
        """The spectrum that users see. That of learned logic is computed on first use."""
        if self.has_logic_spectrum and isinstance(self.predictor, CircuitPredictor):
            return compute_logic_spectrum(self.predictor, self.spectrum)
        return self.spectrum

    @property
    def constant_value(self) -> float:
        zero_input = BitMatrix.create_zeros(self.spectrum.n, 1)
        return float(self.decode_predictions(self.predictor(zero_input))[0])

    @property
    def support_size(self) -> int:
        return len(self.support)

    @property
    def noise(self) -> float:
        return self.spectrum.stats.noise if self.spectrum.stats else 0.0

    @property
    def has_state(self) -> bool:
        return bool(self.spectrum.stats and self.spectrum.stats.has_state)

    @property
    def never_changed(self) -> bool:
        if self.exact or self.known_wrong or self.noise or self.has_state:
            return False
        # Files of release 0.3 do not mark real outputs as `known_wrong`.
        has_test_error = any(
            bound.tests and bound.estimate for bound in (self.error, self.skewed_error)
        )
        return not has_test_error and not len(self.support)

    @property
    def support(self) -> IntArray:
        """The indices of the inputs that the predictor reads."""
        if isinstance(self.predictor, CircuitPredictor):
            return self.predictor.cone.support
        return self.predictor.parities.support


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelData(BaseModel[OutputModel]):
    """A model of Boolean inputs.

    Attributes:
        forbidden: The input cubes that were never queried.
        levels: Each input's two values in the user's data. Empty for plain bits.
        aliases: The inputs that are constant, or follow another, in the rows given to `fit`.
        history: Learning curve: "spectrum" or "logic", query count, mean error on fresh inputs.
    """

    forbidden: ForbiddenCubes
    levels: tuple[Levels, ...] = ()
    aliases: tuple[InputAlias, ...] = ()
    history: tuple[tuple[str, int, float], ...] = ()

    def format_forbidden(self) -> list[str]:
        return self.forbidden.format_cubes(self.input_names)

    def create_batch_predictor(self, inputs: BitMatrix) -> Callable[[int], NDArray[Any]]:
        """Return a function from an output index to that predictor's values on `inputs`."""
        return create_batch_predictor([output.predictor for output in self.outputs], inputs)


def merge_output_circuits(
    input_names: Sequence[str], outputs: Sequence[OutputModel]
) -> tuple[OutputModel, ...]:
    """Return `outputs` with their logic in one circuit, as a model needs them."""
    predictors = merge_circuits(input_names, [output.predictor for output in outputs])
    return tuple(
        replace(output, predictor=each) for output, each in zip(outputs, predictors, strict=True)
    )
