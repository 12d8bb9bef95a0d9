"""The spectrum of a function of categorical variables, by set of variables."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.bits.parities import IndexSet
from walshlearn.bits.runtime import FloatArray
from walshlearn.core.input_space import InputSpace
from walshlearn.core.spectrum import SearchStats
from walshlearn.spectral.qary.fourier_sum import FourierSum
from walshlearn.utils.formatting import escape_unprintable, format_count

_REPR_TERM_COUNT = 6


class CategoricalStats(SearchStats):
    """`theta` bounds the root-mean-square error of every set's effect, and so of a missing set."""

    @property
    def promise(self) -> str:
        if self.theta is None or self.delta is None:
            return super().promise
        return (
            f"With probability {1 - self.delta:g}, no set of variables with a root-mean-square "
            f"effect of {self.theta:.3g} or more is missing"
        )


class CategoricalSpectrum(Mapping[IndexSet, float]):
    """A mapping from sorted tuples of variable indices to their energies, largest first.

    A set's energy is the variance of the interaction of exactly those variables over uniform
    levels, so the order of the levels does not affect it. That of `()` is the squared mean.
    Calling the spectrum gives the sum of its terms.

    Attributes:
        input_names: The name of each variable.
        stats: The cost of the search, and why it stopped.
        unexplained: The share of the output's variance, noise included, that the terms left on the
            last fresh inputs. It is 0 after an enumeration, and NaN if there were none.
    """

    def __init__(
        self, space: InputSpace, terms: FourierSum, stats: SearchStats, unexplained: float
    ) -> None:
        self._space = space
        self._terms = terms
        self.input_names = space.names
        self.stats = stats
        self.unexplained = unexplained

    @property
    def n(self) -> int:
        return len(self.input_names)

    @cached_property
    def coefficients(self) -> dict[tuple[int, ...], complex]:
        """The coefficient of `exp(2j * pi * sum(k[i] * x[i] / q[i]))` for each frequency k.

        Variable i has q[i] levels, and x[i] is the index of its level.
        """
        terms = self._terms
        weights = terms.coefficients / terms.parameter_counts
        frequencies = np.vstack([-terms.frequencies % terms.level_counts, terms.frequencies])
        values = np.concatenate([weights.conj(), weights]).tolist()
        return dict(zip(map(tuple, frequencies.tolist()), values, strict=True))

    @cached_property
    def _energies(self) -> dict[IndexSet, float]:
        supports, indices = np.unique(self._terms.frequencies != 0, axis=0, return_inverse=True)
        energies = np.bincount(indices, self._terms.energies)
        return {
            tuple(np.flatnonzero(supports[index]).tolist()): float(energies[index])
            for index in np.argsort(-energies, kind="stable")
        }

    def label(self, name: IndexSet) -> str:
        """Return the set `name` as text, such as `codec * threads`."""
        return " * ".join(self.input_names[index] for index in name) or "(constant)"

    def __getitem__(self, term: IndexSet) -> float:
        return self._energies[term]

    def __iter__(self) -> Iterator[IndexSet]:
        return iter(self._energies)

    def __len__(self) -> int:
        return len(self._energies)

    def __call__(self, x: ArrayLike) -> FloatArray:
        """Return the sum of the terms for each row of level values in `x`."""
        return self._terms.predict_values(self._space.encode_rows(x))

    def __repr__(self) -> str:
        entries = [
            f"{self.label(term)}: {self[term]:.4g}" for term in list(self)[:_REPR_TERM_COUNT]
        ]
        if len(self) > _REPR_TERM_COUNT:
            entries.append("...")
        return escape_unprintable(
            f"<Energies of {format_count(len(self), 'set')} of variables {{{', '.join(entries)}}}. "
            f"Stopped because {self.stats.stop_reason}. "
            f"Unexplained variance: {self.unexplained:.3g}>"
        )
