"""Construction of AND gates from arrays of literals."""

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder


class ArrayAigBuilder(AigBuilder):
    """An `AigBuilder` that also adds many gates in one call."""

    def add_conjunctions(self, literals: IntArray, lengths: IntArray) -> IntArray:
        """Do as `add_conjunction` does for consecutive groups of `literals`, of `lengths` >= 1."""
        starts = np.cumsum(lengths) - lengths
        results: IntArray = literals[starts]
        for offset in range(1, lengths.max()):
            groups = np.flatnonzero(lengths > offset)
            results[groups] = self._add_ands(results[groups], literals[starts[groups] + offset])
        return results

    def _add_ands(self, first: IntArray, second: IntArray) -> IntArray:
        left = np.minimum(first, second)
        right = np.maximum(first, second)
        results = np.where((left == TRUE) | (left == right), right, FALSE)
        is_gate = (left > TRUE) & (left ^ right > 1)
        gates = self._gates
        first_literal = 2 * (self.n + 1)
        pairs = zip(left[is_gate].tolist(), right[is_gate].tolist(), strict=True)
        results[is_gate] = [
            gates.setdefault(pair, first_literal + 2 * len(gates)) for pair in pairs
        ]
        return results
