"""Sums of products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from walshlearn.logic.circuit import AigBuilder

type Product = tuple[int, ...]
"""A conjunction of literals, in input order. Input i is i + 1, and its complement is -(i + 1)."""
type SignMatrix = NDArray[np.float32]
"""One row a product: 1 for an input, -1 for its complement, and 0 for an input that it lacks."""


@dataclass(frozen=True)
class Cover:
    """One output as a sum of products.

    Attributes:
        products: No product is redundant, and none has a redundant literal.
        is_inverted: Whether the sum is the output's complement.
        is_minimum: Whether it is proven that no sum of this polarity has fewer products.
    """

    products: tuple[Product, ...]
    is_inverted: bool
    is_minimum: bool

    @property
    def cost(self) -> tuple[int, int]:
        """The numbers of products and of literals."""
        return len(self.products), sum(map(len, self.products))

    def emit_nodes(self, builder: AigBuilder) -> int:
        """Add gates that compute the output, and return their literal."""
        literals = (
            builder.add_conjunction(2 * abs(literal) + (literal < 0) for literal in product)
            for product in self.products
        )
        return builder.add_disjunction(literals) ^ self.is_inverted


def encode_products(products: Sequence[Product], input_count: int) -> SignMatrix:
    """Return `products` as a matrix of shape (len(products), input_count)."""
    matrix = np.zeros((len(products), input_count), np.float32)
    literals = np.array([literal for product in products for literal in product], np.int64)
    rows = np.repeat(np.arange(len(products)), np.fromiter(map(len, products), np.int64))
    matrix[rows, np.abs(literals) - 1] = np.sign(literals)
    return matrix


def decode_product(signs: SignMatrix) -> Product:
    """Return the product of one row of a `SignMatrix`."""
    indices = np.flatnonzero(signs)
    return tuple(np.where(signs[indices] > 0, indices + 1, -indices - 1).tolist())


def compute_containment(inner: SignMatrix, outer: SignMatrix) -> NDArray[np.bool_]:
    """Return at [i, j] whether product `inner[i]` implies product `outer[j]`."""
    is_contained: NDArray[np.bool_] = inner @ outer.T == np.abs(outer).sum(axis=1)
    return is_contained
