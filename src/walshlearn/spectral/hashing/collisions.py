"""Finds the bins that hold two terms, from flips that were already queried.

Terms with the weights a and b give their bin the value a + b. Under the half of the flips that
negate exactly one of them, its magnitude is |a - b|. That shows once the other terms of the same
cells are decoded, even if a + b is too small for a heavy bin.
"""

from dataclasses import dataclass

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.spectral.hashing.measurements import MAX_MISFIT, CellResiduals


@dataclass(frozen=True, kw_only=True)
class CollisionConfig:
    """The search for collisions.

    Attributes:
        min_z_score: A bin is tested if its cells' misfit is this many deviations over the mean.
        min_candidates: This many such bins are tested, besides the undecoded ones.
        heavy_bins_per_candidate: One more is tested for this many heavy bins.
        trial_count: The measured magnitudes that are tried as a bin's |a - b|.
        min_trial_misfit: Those with this squared z-score about |a + b| are tried first.
        outlier_likelihood: The likelihood of a cell that a bin does not explain.
        min_evidence: The log likelihood ratio of two terms to one at which a bin is split.
    """

    min_z_score: float = 3.0
    min_candidates: int = 8
    heavy_bins_per_candidate: int = 8
    trial_count: int = 8
    min_trial_misfit: float = 3.0
    outlier_likelihood: float = 0.02
    min_evidence: float = 10.0


_CONFIG = CollisionConfig()


def find_collisions(cell_residuals: CellResiduals) -> tuple[IntArray, FloatArray]:
    """Return the indices of the bins that hold two terms, and their weights, of shape (bins, 2).

    An index that occurs twice among the heavy bins is not tested again.
    """
    measurements = cell_residuals.measurements
    heavy_bins = cell_residuals.heavy_bins
    known_signs = cell_residuals.known_signs
    suspects = _find_poorly_fitted_bins(cell_residuals)
    indices = np.union1d(suspects, heavy_bins.indices[known_signs[0] == 0])
    distinct, counts = np.unique(heavy_bins.indices, return_counts=True)
    indices = np.setdiff1d(indices, distinct[counts > 1])
    _, columns, positions = np.intersect1d(indices, heavy_bins.indices, return_indices=True)
    sums = np.zeros(len(indices))
    sums[columns] = heavy_bins.values[positions]
    cells = measurements.find_cells(indices)
    own_signs = np.zeros(cells.shape)
    own_signs[:, columns] = known_signs[:, positions]
    magnitudes = np.abs(cell_residuals.residuals[cells] + own_signs * sums)
    precisions = cell_residuals.compute_precisions(cells, (own_signs == 0) * sums**2)
    evidence, differences = _test_pairs(np.abs(sums), magnitudes, precisions)
    # A collision also spoils the cells that it shares, so those count for the best candidate only.
    is_claimed = np.zeros(len(measurements.values), np.bool_)
    accepted = []
    for column in np.argsort(-evidence.sum(axis=0), kind="stable"):
        if evidence[:, column] @ ~is_claimed[cells[:, column]] > _CONFIG.min_evidence:
            is_claimed[cells[evidence[:, column] > 0, column]] = True
            accepted.append(column)
    weights = np.column_stack([sums + differences, sums - differences]) / 2
    return indices[accepted], weights[accepted]


def _find_poorly_fitted_bins(cell_residuals: CellResiduals) -> IntArray:
    """Return the indices of the bins, heavy or not, whose cells have the largest residuals."""
    precisions = cell_residuals.compute_precisions(slice(None))
    misfits = np.minimum(cell_residuals.residuals**2 * precisions, MAX_MISFIT)
    is_used = precisions > 0
    misfits -= is_used * misfits.sum() / max(np.count_nonzero(is_used), 1)
    heavy_bins = cell_residuals.heavy_bins
    scores = cell_residuals.measurements.sum_by_bin(misfits, heavy_bins.bin_count)
    indices = np.flatnonzero(scores > _CONFIG.min_z_score * scores.std())
    max_count = _CONFIG.min_candidates + len(heavy_bins) // _CONFIG.heavy_bins_per_candidate
    return indices[np.argsort(-scores[indices], kind="stable")[:max_count]]


def _test_pairs(
    sums: FloatArray, magnitudes: FloatArray, precisions: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compare two terms with one, in each of some bins.

    Args:
        sums: Each bin's |a + b|.
        magnitudes: At [f, j], the measured magnitude of bin j under flip f.
        precisions: The inverse variance of each measurement, or 0 to ignore it.

    Returns:
        Each measurement's log likelihood ratio, and each bin's most likely |a - b|.
    """

    def compute_likelihoods(expected: FloatArray) -> FloatArray:
        kept = np.exp(-((magnitudes - expected) ** 2) * precisions / 2)
        negated = np.exp(-((magnitudes + expected) ** 2) * precisions / 2)
        return np.asarray(kept + negated + _CONFIG.outlier_likelihood)

    single = compute_likelihoods(sums)
    is_misfit = (magnitudes - sums) ** 2 * precisions > _CONFIG.min_trial_misfit
    rows = np.argsort(~is_misfit, axis=0, kind="stable")[: _CONFIG.trial_count]
    trials = np.take_along_axis(magnitudes, rows, axis=0)
    totals = np.log1p(compute_likelihoods(trials[:, None]) / single).sum(axis=1)
    differences = trials[totals.argmax(axis=0), np.arange(len(sums))]
    # One step of expectation maximization averages the noise of the best trial.
    pair = compute_likelihoods(differences) - _CONFIG.outlier_likelihood
    weights = np.maximum(pair, 0) / (pair + single) * precisions
    corrections = (weights * (magnitudes - differences)).sum(axis=0)
    differences += corrections / np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
    return np.log((1 + compute_likelihoods(differences) / single) / 2), differences
