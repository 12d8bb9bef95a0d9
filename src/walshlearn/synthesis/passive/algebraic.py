"""Learners for functions in which no small set of inputs says anything about the output."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import xlogy

from walshlearn.bits.gf2 import EchelonBasis, get_set_bits, pack_vectors
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.logic.circuit import TRUE, AigBuilder
from walshlearn.logic.expressions.adders import WeightedSum
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.passive.problem import Examples, Fit, Problem, build_classifier

_MAX_QUADRATIC_MONOMIALS = 1100
_MAX_LINEAR_MONOMIALS = 4096
_EXTRA_EQUATIONS = 64
"""With this many more examples than unknowns, a solution is no coincidence."""
_MAX_COUNTING_ROWS = 2**13
_MAX_COUNTING_SWEEPS = 16
_MIN_STEP_GAIN = 12.0
"""In nats. The best of hundreds of useless steps gains less."""


def learn_polynomial(problem: Problem) -> Iterator[Fit]:
    """Yield an XOR of inputs, or of inputs and their pairwise ANDs, if one fits exactly."""
    builder = AigBuilder(len(problem.input_names))
    monomials = [TRUE, *(2 * problem.input_indices + 2).tolist()]
    if len(monomials) > _MAX_LINEAR_MONOMIALS:
        return
    max_count = min(_MAX_QUADRATIC_MONOMIALS, len(problem.training) - _EXTRA_EQUATIONS)
    if len(monomials) * (len(monomials) - 1) // 2 < max_count:
        monomials += [builder.add_and(*pair) for pair in combinations(monomials[1:], 2)]
    examples = problem.training.slice_rows(0, len(monomials) + _EXTRA_EQUATIONS)
    columns = examples.evaluate_literals(builder, monomials).words
    # Below each column's values, one bit records which monomials a vector is the sum of.
    basis = EchelonBasis(
        int.from_bytes(column.tobytes(), "little") << len(monomials) | 1 << index
        for index, column in enumerate(columns)
    )
    (labels,) = pack_vectors(examples.labels[None])
    if not (solution := basis.reduce_vector(labels << len(monomials))) >> len(monomials):
        root = builder.add_parity(monomials[index] for index in get_set_bits(solution))
        yield Fit(build_classifier(builder, root, "parity of products"))


def learn_symmetric(problem: Problem) -> Iterator[Fit]:
    """Yield functions of the number of ones among some inputs, each of which may be inverted.

    The local search starts from all inputs, and from those in the spectrum's largest terms.
    """
    examples = problem.training.slice_rows(0, _MAX_COUNTING_ROWS)
    bits = examples.inputs.to_array().T[problem.input_indices].astype(np.int64)
    in_spectrum = np.isin(
        problem.input_indices, [index for term in problem.largest_terms for index in term]
    )
    for start in np.unique([np.ones_like(in_spectrum), in_spectrum], axis=0):
        signs = _improve_signs(bits, examples.labels, start.astype(np.int64))
        literals = (2 * problem.input_indices + 2 + (signs < 0))[signs != 0].tolist()
        refit = partial(_fit_count_table, literals)
        yield Fit(refit(problem.training), refit)


def _improve_signs(bits: IntArray, labels: BoolArray, signs: IntArray) -> IntArray:
    """Change one of `signs` at a time to -1, 0 or 1, while `signs @ bits` predicts better."""

    def compute_entropy(sums: IntArray) -> float:
        counts = np.bincount(2 * (sums + len(bits)) + labels, minlength=4 * len(bits) + 2)
        totals = counts[::2] + counts[1::2]
        return float(xlogy(totals, totals).sum() - xlogy(counts, counts).sum())

    sums = signs @ bits
    entropy = compute_entropy(sums)
    for _ in range(_MAX_COUNTING_SWEEPS):
        previous_entropy = entropy
        for index, column in enumerate(bits):
            for sign in {-1, 0, 1} - {int(signs[index])}:
                changed = sums + (sign - signs[index]) * column
                if (changed_entropy := compute_entropy(changed)) < entropy - _MIN_STEP_GAIN:
                    signs[index] = sign
                    sums = changed
                    entropy = changed_entropy
        if entropy == previous_entropy:
            break
    return signs


def _fit_count_table(literals: list[int], examples: Examples) -> CircuitPredictor:
    """Give each count of true `literals` its majority label, or that of the nearest seen count."""
    builder = AigBuilder(examples.inputs.column_count)
    counts = examples.evaluate_literals(builder, literals).to_array().sum(axis=1)
    width = len(literals).bit_length()
    seen = np.unique(counts)
    nearest = seen[np.abs(np.arange(1 << width)[:, None] - seen).argmin(axis=1)]
    table = np.bincount(counts, examples.labels - 0.5)[nearest] > 0
    total = WeightedSum(width)
    for literal in literals:
        total.add_literal(literal, 1)
    root = builder.add_truth_table(pack_vectors(table[None])[0], total.build_bits(builder))
    return build_classifier(builder, root, "symmetric")
