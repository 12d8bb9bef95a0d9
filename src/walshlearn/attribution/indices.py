"""The interaction indices, each as a linear functional of one polynomial.

For a set S, let g(t) be the expected discrete derivative in S when each other input is 1 with
probability t. The Banzhaf index is g(1/2), and the Shapley index is the integral of g from 0 to 1.
k-SII (Bordt and von Luxburg), FSII (Tsai et al.) and STII (Sundararajan et al.) integrate g against
a polynomial density, and add Taylor coefficients of g at 0 and 1.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Literal, get_args

import numpy as np
from numpy.polynomial import legendre

from walshlearn.attribution.coalitions import CoalitionWeighting
from walshlearn.bits.parities import IndexSet
from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.utils.errors import InputError

IndexType = Literal["shapley", "banzhaf", "k-SII", "FSII", "STII"]

_MAX_SETS = 2_000_000
# Nearly empty and nearly full coalitions are close to each other, so the regression predicts them
# well. A Taylor coefficient depends on them alone.
_SIZE_EXPONENT = 0.35
_TAYLOR_SIZE_EXPONENT = -0.5
_BASE_NODE_COUNT = 24
_INPUTS_PER_EXTRA_NODE = 16


def parse_index_type(index: object) -> IndexType:
    """Return the `IndexType` that equals `index` in any letter case, or raise InputError."""
    names: tuple[IndexType, ...] = get_args(IndexType)
    for name in names:
        if isinstance(index, str) and index.lower() == name.lower():
            return name
    raise InputError(f"index must be one of {', '.join(map(repr, names))}, not {index!r}")


def format_index_type(index: IndexType) -> str:
    """Return the name of `index` as it is written in a title."""
    return index.title() if index.islower() else index


@dataclass(frozen=True)
class InteractionIndex:
    """The index `name` of all sets of 1 to `order` of `n` inputs.

    Raises:
        InputError: If there are too many sets.
    """

    name: IndexType
    n: int
    order: int

    def __post_init__(self) -> None:
        if self.set_count > _MAX_SETS:
            raise InputError(
                f"{self.n} inputs have over {_MAX_SETS:,} sets of up to {self.order}: "
                "lower the order"
            )

    @property
    def set_sizes(self) -> range:
        return range(1, min(self.order, self.n) + 1)

    @property
    def set_count(self) -> int:
        return sum(math.comb(self.n, size) for size in self.set_sizes)

    @property
    def weighting(self) -> CoalitionWeighting:
        """The distribution from which coalitions are sampled."""
        if self.name == "banzhaf":
            return CoalitionWeighting("banzhaf", self.n)
        if self._get_taylor_terms(1):
            return CoalitionWeighting("shapley", self.n, _TAYLOR_SIZE_EXPONENT)
        return CoalitionWeighting("shapley", self.n, _SIZE_EXPONENT)

    def list_sets(self, size: int) -> IntArray:
        """Return all sets of `size` inputs in lexicographic order, of shape (sets, size)."""
        return np.array(list(combinations(range(self.n), size)), np.int64)

    def list_terms(self) -> list[IndexSet]:
        """Return the sets of all sizes, in order of size and then lexicographic."""
        return [term for size in self.set_sizes for term in combinations(range(self.n), size)]

    def compute_weight_factors(self, set_size: int) -> FloatArray:
        """Return a coalition's weight in the index of a set, over its weight under `weighting`.

        Returns:
            One factor for each number of members outside the set, from 0 to `n - set_size`.
        """
        other_count = self.n - set_size
        density = self._get_density(set_size)
        factors = np.zeros(other_count + 1)
        for count in range(other_count + 1):
            # The mean density under Beta(count + 1, other_count - count + 1). Its terms cancel, so
            # they are added exactly.
            factors[count] = sum(
                coefficient
                * Fraction(
                    math.perm(count + power, power), math.perm(other_count + 1 + power, power)
                )
                for power, coefficient in density.items()
            )
        for endpoint, degree, coefficient in self._get_taylor_terms(set_size):
            # A Taylor coefficient is a finite difference over the sizes nearest to its endpoint.
            scale = coefficient * (other_count + 1) * math.comb(other_count, degree)
            for step in range(degree + 1):
                count = endpoint * (other_count - degree) + step
                factors[count] += scale * (-1) ** (degree - step) * math.comb(degree, step)
        return factors

    def compute_quadrature(self, set_size: int) -> tuple[FloatArray, FloatArray]:
        """Return the index of a set as a weighted sum of values of g.

        Returns:
            The mean sign 1 - 2t of an input at each node, symmetric about 0, and each weight.
        """
        if self.name == "banzhaf":
            return np.zeros(1), np.ones(1)
        max_node_count = _BASE_NODE_COUNT + self.n // _INPUTS_PER_EXTRA_NODE
        node_count = min(self.n + self.order, max_node_count)
        means, weights = legendre.leggauss(node_count)
        density = self._get_density(set_size).items()
        densities = np.array(
            [
                sum(coefficient * Fraction(node) ** power for power, coefficient in density)
                for node in (1 - means) / 2
            ],
            np.float64,
        )
        # A Taylor coefficient is taken from the Legendre series that interpolates g at the nodes.
        series = (legendre.legvander(means, node_count - 1) * (2 * np.arange(node_count) + 1)).T
        for endpoint, degree, coefficient in self._get_taylor_terms(set_size):
            derivatives = legendre.legval(1 - 2 * endpoint, legendre.legder(series, degree, -2))
            densities += coefficient * derivatives / math.factorial(degree)
        return means, weights * densities / 2

    def _get_density(self, set_size: int) -> dict[int, Fraction]:
        """Return the density's coefficient for each power of t."""
        order = self.order
        if self.name == "STII":
            powers = range(order if set_size == order else 0)
            return {p: Fraction((-1) ** p * order * math.comb(order - 1, p)) for p in powers}
        if self.name == "FSII":
            # The partial fractions of the index's weights on the Moebius coefficients.
            scale = set_size * math.comb(order, set_size) * math.perm(order + set_size - 1, order)
            return {
                set_size - 1 + step: Fraction(
                    (-1) ** step
                    * scale
                    * math.factorial(set_size - 1)
                    * math.perm(order + step, order - set_size)
                    * math.comb(order - 1, step),
                    math.factorial(order) * math.factorial(order - 1),
                )
                for step in range(order)
            }
        return {0: Fraction(1)}

    def _get_taylor_terms(self, set_size: int) -> list[tuple[int, int, float]]:
        """Return the endpoint (0 or 1), the degree and the weight of each Taylor coefficient."""
        from scipy.special import bernoulli

        if self.name == "STII" and set_size < self.order:
            return [(0, 0, 1.0)]
        if self.name != "k-SII":
            return []
        numbers = bernoulli(min(self.order, self.n) - set_size)[1:].tolist()
        return [
            (endpoint, degree, (2 * endpoint - 1) * number / (degree + 1))
            for degree, number in enumerate(numbers)
            for endpoint in (0, 1)
        ]
