"""Infers the digits of a block of variables in every term at once, where the noise is high.

Random shifts of the block make the characters of different digits orthogonal, so that one row
informs on all its variables. The rows then form a sparse superposition code, which approximate
message passing decodes.
"""

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.spectral.qary.fourier_sum import ComplexArray

_MAX_ITERATIONS = 20
_MIN_VARIANCE_CHANGE = 0.003


def infer_block_posteriors(
    terms: ComplexArray,
    shifts: IntArray,
    values: FloatArray,
    prior: FloatArray,
    min_variance: float,
) -> FloatArray:
    """Return the probability of each combination of digits, with shape (terms, combinations).

    Args:
        terms: Each term's value on each row before its shift, with shape (rows, terms).
        shifts: What was added to the block's codes, with shape (rows, block variables).
        values: The outputs of the shifted rows.
        prior: The probability of each combination, with one axis for each variable.
        min_variance: Lower bound on the noise variance.
    """
    from scipy import fft, sparse
    from scipy.special import softmax

    # Single precision halves the time of the transforms, and is ample at this noise.
    scale = float(np.abs(terms).max())
    terms = (terms / scale).astype(np.complex64)
    values = (values / scale).astype(np.float32)
    min_variance /= scale**2
    prior = prior.astype(np.float32)
    row_count = len(values)
    cells = np.ravel_multi_index(tuple(shifts.T), prior.shape)
    scatter = sparse.csr_array(
        (np.ones(row_count, np.float32), (cells, np.arange(row_count))), (prior.size, row_count)
    )

    def sum_characters(weights: ComplexArray | FloatArray) -> ComplexArray:
        table = weights.reshape(*prior.shape, -1)
        sums = fft.ifftn(table, axes=range(prior.ndim), norm="forward")
        return np.asarray(sums).reshape(prior.size, -1)

    energies = np.mean(terms.real**2, axis=0)
    log_prior = np.log(prior).reshape(-1, 1)
    probabilities = prior.reshape(-1, 1)
    residuals = np.zeros_like(values)
    variance = np.inf
    for _ in range(_MAX_ITERATIONS):
        predictions = (terms * sum_characters(probabilities)[cells]).real.sum(axis=1)
        uncertainty = (energies * (1 - (probabilities**2).sum(axis=0))).sum()
        residuals = values - predictions + uncertainty / variance * residuals
        previous_variance = variance
        variance = max(float(np.mean(residuals**2)), min_variance)
        correlations = sum_characters(scatter @ (terms * residuals[:, None])).real
        evidence = (correlations + row_count * energies * probabilities) / variance
        probabilities = softmax(log_prior + evidence, axis=0)
        if abs(previous_variance - variance) < _MIN_VARIANCE_CHANGE * variance:
            break
    return probabilities.T.astype(np.float64)
