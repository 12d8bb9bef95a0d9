"""The data of a model of categorical inputs, and of each of its outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import LevelPredictor
from walshlearn.model.base import BaseModel, BaseOutput


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoricalOutput(BaseOutput):
    """The learned function of one output of categorical inputs.

    Attributes:
        predictor: Gives the value or, for a Boolean output, the probability of the value 1.
        noise_level: See `noise`.
        is_stateful: Whether the output depends on earlier queries.
        only_value: The output's value, if all that were observed are equal.
    """

    predictor: LevelPredictor
    noise_level: float = 0.0
    is_stateful: bool = False
    only_value: float | None = None

    @property
    def noise(self) -> float:
        return self.noise_level

    @property
    def has_state(self) -> bool:
        return self.is_stateful

    @property
    def never_changed(self) -> bool:
        return self.only_value is not None and not self.exact

    @property
    def constant_value(self) -> float:
        return self.only_value or 0.0

    def predict_means(self, codes: NDArray[Any]) -> FloatArray:
        """Return the expected output in its own units."""
        values = self.predictor.predict_values(codes)
        return 2 * values - 1 if self.kind == OutputKind.PLUS_MINUS else values


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoricalData(BaseModel[CategoricalOutput]):
    """A model of categorical inputs. `input_names` are the columns of the user's rows.

    Attributes:
        forbidden: The combinations that were never queried, or that the rows show to be impossible.
        level_weights: For each variable, the frequency of each level in the rows given to `fit`.
            Empty if all levels count equally.
    """

    HAS_SKEWED_TESTS = False

    forbidden: LevelConstraints
    level_weights: tuple[FloatArray, ...] = ()

    @property
    def space(self) -> InputSpace:
        return self.forbidden.space

    def format_forbidden(self) -> list[str]:
        return self.forbidden.format_cubes()


def compute_scores(probabilities: FloatArray, kind: OutputKind) -> FloatArray:
    """Return a Boolean output's scores, which are negative where its bit is 1, as h(x) is.

    Args:
        probabilities: Those of the value 1, which is bit 0 of a +1/-1 output.
        kind: The output's kind.
    """
    return np.asarray((1 - 2 * probabilities) * (-1 if kind == OutputKind.PLUS_MINUS else 1))
