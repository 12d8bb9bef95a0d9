"""Effects by variable and level, in the output's units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from walshlearn.analysis.anova import DecomposableModel
from walshlearn.analysis.variance import SpectralModel, get_uniform_spectrum
from walshlearn.bits.runtime import FloatArray
from walshlearn.core.levels import BINARY_LEVELS, Levels
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.variables import LevelValue, Variable, format_level
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_list, format_omitted_count, format_table

_MAX_ORDER = 8
_MAX_PRINTED_ROWS = 40


class Effect(NamedTuple):
    """The mean change of the output between two levels, or for several variables their interaction.

    Attributes:
        variables: The names of the variables.
        from_levels: The earlier or lower level of each.
        to_levels: The later or higher level of each.
        effect: For two variables, how much the first one's effect changes with the second.
    """

    variables: tuple[str, ...]
    from_levels: tuple[LevelValue, ...]
    to_levels: tuple[LevelValue, ...]
    effect: float

    def format_cells(self) -> tuple[str, ...]:
        """Return the effect, the two lists of levels and the variables, as cells of a table."""
        return (
            f"{self.effect:+.4g}" if self.effect else "0",
            ", ".join(map(format_level, self.from_levels)),
            ", ".join(map(format_level, self.to_levels)),
            " * ".join(self.variables),
        )


@dataclass(frozen=True, eq=False)
class TermEffects:
    """The effects of one variable, or the interaction of several.

    Attributes:
        variables: The variables, with their names and levels.
        deviations: What each combination of levels adds to the mean and to the terms of fewer
            variables, with one axis a variable. NaN where the combination cannot occur.
        share: The share of the variance in this term.
        total_share: The share in all terms that contain these variables.
    """

    variables: tuple[Variable, ...]
    deviations: FloatArray
    share: float
    total_share: float

    def get_effect(self, from_levels: object, to_levels: object) -> float:
        """Return the effect between two levels, or between two tuples with a level a variable."""
        start, stop = map(self._find_indices, (from_levels, to_levels))
        return float(self._compute_differences(start)[stop])

    def list_effects(self) -> list[Effect]:
        """Return the effects from the first levels that can occur to all the other levels."""
        start = np.unravel_index(np.isnan(self.deviations).argmin(), self.deviations.shape)
        differences = self._compute_differences(start)
        stops = product(*(range(len(variable.levels)) for variable in self.variables))
        return [
            self._create_effect(start, stop, differences[stop])
            for stop in stops
            if not (np.equal(start, stop).any() or np.isnan(differences[stop]))
        ]

    def find_largest_effect(self) -> Effect:
        """Return the largest effect that involves the levels with the largest deviation."""
        shape = self.deviations.shape
        start = np.unravel_index(np.nanargmax(np.abs(self.deviations)), shape)
        differences = np.nan_to_num(self._compute_differences(start))
        is_different = np.not_equal(np.indices(shape).T, start).all(axis=-1).T
        stop = np.unravel_index(np.where(is_different, np.abs(differences), -1).argmax(), shape)
        return self._create_effect(start, stop, differences[stop])

    def _find_indices(self, levels: object) -> tuple[int, ...]:
        values = levels if isinstance(levels, tuple | list) else (levels,)
        if len(values) != len(self.variables):
            raise InputError(f"the levels must be {len(self.variables)} values, not {levels!r}")
        indices = []
        for variable, value in zip(self.variables, values, strict=True):
            unordered = Variable(variable.name, variable.levels)
            indices.append(int(unordered.encode_column(np.array([value], object))[0]))
        return tuple(indices)

    def _compute_differences(self, start: Sequence[int | np.intp]) -> FloatArray:
        differences = self.deviations
        for axis, index in enumerate(start):
            differences = differences - differences.take([int(index)], axis)
        return differences

    def _create_effect(
        self, start: Sequence[int | np.intp], stop: Sequence[int | np.intp], difference: float
    ) -> Effect:
        """Return the effect with each variable's two levels in their order."""
        from_levels, to_levels = (
            tuple(each.levels[index] for each, index in zip(self.variables, indices, strict=True))
            for indices in np.sort([start, stop], axis=0).tolist()
        )
        sign = (-1) ** int(np.greater(np.array(start), np.array(stop)).sum())
        names = tuple(variable.name for variable in self.variables)
        return Effect(names, from_levels, to_levels, float(sign * difference) + 0.0)


class Effects(Mapping[tuple[str, ...], TermEffects]):
    """The terms of one output by their variables' names, with the largest share first.

    `effects["codec"]` is one variable's term, and `effects["codec", "threads"]` an interaction.

    Attributes:
        mean: The mean output.
    """

    def __init__(self, mean: float, terms: Sequence[TermEffects]) -> None:
        self.mean = mean
        self._terms = {
            tuple(variable.name for variable in term.variables): term
            for term in sorted(terms, key=lambda term: -term.share)
        }

    def __getitem__(self, key: str | tuple[str, ...]) -> TermEffects:
        names = (key,) if isinstance(key, str) else key
        if names not in self._terms:
            known = format_list([" * ".join(each) for each in self._terms])
            raise KeyError(f"no term is named {key!r}; there are {known}")
        return self._terms[names]

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def list_effects(self) -> list[Effect]:
        """Return the effects of all terms, as rows that `pandas.DataFrame` accepts."""
        return [effect for term in self.values() for effect in term.list_effects()]

    def __repr__(self) -> str:
        effects = self.list_effects()
        rows = [effect.format_cells() for effect in effects[:_MAX_PRINTED_ROWS]]
        table = format_table(("effect", "from", "to", "variables"), rows, ">>><")
        omitted = format_omitted_count(len(effects), _MAX_PRINTED_ROWS)
        return "\n".join([f"Mean: {self.mean:.4g}", *table, *omitted])


@runtime_checkable
class _HasLevels(Protocol):
    @property
    def levels(self) -> tuple[Levels, ...]: ...


def compute_effects(model: DecomposableModel | SpectralModel | Spectrum, order: int = 2) -> Effects:
    """Return the effects of each variable and level, and their interactions.

    They do not depend on how levels are coded, and average only over combinations that can occur.
    A Boolean output counts in its own values, such as 0 and 1.

    Args:
        model: A model with one output, of Boolean or categorical inputs.
        order: The maximum number of variables in a term. Every variable has its own term. Of many
            possible interactions, only the strongest have one.

    Raises:
        InputError: `model` has several outputs, or `order` is not from 1 to 8.

    >>> from walshlearn import fit
    >>> x = [[size, fast] for size in ("small", "medium", "large") for fast in (0, 1)]
    >>> effects = compute_effects(fit(x, [10, 15, 20, 25, 40, 45], names=["size", "fast"]))
    >>> round(effects["size"].get_effect("small", "large"), 1)
    30.0
    """
    if not (isinstance(order, int | np.integer) and 1 <= order <= _MAX_ORDER):
        raise InputError(f"order must be a whole number from 1 to {_MAX_ORDER}, not {order!r}")
    if not isinstance(model, DecomposableModel):
        levels = model.levels if isinstance(model, _HasLevels) else ()
        return _compute_spectral_effects(get_uniform_spectrum(model, True), levels, order)
    anova = model.get_anova()
    terms = [
        TermEffects(tuple(anova.space.variables[index] for index in term), *component)
        for size in range(1, order + 1)
        for term, component in anova.compute_components(size).items()
    ]
    return Effects(anova.mean, terms)


def _compute_spectral_effects(spectrum: Spectrum, levels: Sequence[Levels], order: int) -> Effects:
    variables = [
        Variable(name, pair)
        for name, pair in zip(spectrum.input_names, levels or [BINARY_LEVELS] * spectrum.n)  # noqa: B905
    ]
    coefficients = {(index,): 0.0 for index in range(spectrum.n)} | {
        term: coefficient for term, coefficient in spectrum.items() if 0 < len(term) <= order
    }
    squares = spectrum.coefficients**2 * (spectrum.parities.degrees > 0)
    variance = float(squares.sum()) or 1.0
    terms = []
    for term, coefficient in coefficients.items():
        is_superset = spectrum.parities.get_incidence_matrix(np.array(term)).all(axis=1)
        terms.append(
            TermEffects(
                tuple(variables[index] for index in term),
                coefficient * reduce(np.multiply.outer, [np.array([1.0, -1.0])] * len(term)),
                coefficient**2 / variance,
                float(squares[is_superset].sum()) / variance,
            )
        )
    return Effects(spectrum.get((), 0.0), terms)
