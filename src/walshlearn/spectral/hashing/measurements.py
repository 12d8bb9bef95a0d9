"""The folded bins that the flips of one round measured."""

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard
from walshlearn.spectral.hashing import signs
from walshlearn.spectral.hashing.heavy_bins import HeavyBins

MAX_MISFIT = 12.0
"""A cell with a larger squared z-score is an outlier."""
_MAX_PENDING_TO_NOISE = 2
_MAX_SIGN_LOG_ODDS = 4.0  # A cell may also hold a term that no heavy bin shows.


class FlipMeasurements:
    """One output's folded bins. A *cell* is one folded bin of one flip.

    Attributes:
        flags: At [f, i], whether flip f negated input i.
        subspace_sizes: The number of cells of each flip.
        values: The measured value of each cell, flip after flip.
    """

    def __init__(self, input_count: int) -> None:
        self.flags = np.zeros((0, input_count), np.bool_)
        self.subspace_sizes = np.zeros(0, np.int64)
        self.values = np.zeros(0)
        self._batch_bases: list[IntArray] = []

    def add_batch(self, flags: BoolArray, bases: IntArray, bins: FloatArray) -> None:
        """Record the results of some flips.

        Args:
            flags: The negated inputs of each flip.
            bases: The basis of each flip's subspace, of shape (flip_count, dimension).
            bins: The residual's transform on each subspace, of shape (flip_count, 2**dimension).
        """
        self.flags = np.vstack([self.flags, flags])
        self.subspace_sizes = np.append(self.subspace_sizes, np.full(len(flags), bins.shape[1]))
        self.values = np.append(self.values, bins)
        self._batch_bases.append(bases)

    @property
    def first_cells(self) -> IntArray:
        """The index of each flip's first cell, of shape (flip_count, 1)."""
        return (np.cumsum(self.subspace_sizes) - self.subspace_sizes)[:, None]

    def find_cells(self, bin_indices: IntArray, first_batch: int = 0) -> IntArray:
        """Return, at [f, j], the cell of `bin_indices[j]` under each flip from `first_batch` on."""
        batches = self._batch_bases[first_batch:]
        folded = np.vstack([signs.compute_folded_bins(bin_indices, bases) for bases in batches])
        return folded + self.first_cells[-len(folded) :]

    def sum_by_bin(self, cell_scores: FloatArray, bin_count: int) -> FloatArray:
        """Return, for each of the round's bins, the sum of `cell_scores` over its cells."""
        transform = np.zeros(bin_count)
        start = 0
        for bases in self._batch_bases:
            codes = signs.span_subspaces(bases)
            scores = cell_scores[start : start + codes.size].reshape(codes.shape)
            np.add.at(transform, codes, apply_walsh_hadamard(scores / codes.shape[1]))
            start += codes.size
        sums: FloatArray = apply_walsh_hadamard(transform)
        return sums


class CellResiduals:
    """What the decoded terms leave in each cell.

    Args:
        measurements: The flips.
        heavy_bins: The round's heavy bins.
        cells: At [f, j], the cell of heavy bin j under flip f.
        known_signs: At [f, j], the sign of that bin, or 0 if it is undecoded.

    Attributes:
        residuals: Each cell's value minus its decoded terms.
    """

    def __init__(
        self,
        measurements: FlipMeasurements,
        heavy_bins: HeavyBins,
        cells: IntArray,
        known_signs: FloatArray,
    ) -> None:
        self.measurements = measurements
        self.heavy_bins = heavy_bins
        self.known_signs = known_signs
        self._cells = cells
        cell_count = len(measurements.values)
        sizes = measurements.subspace_sizes
        decoded = (known_signs * heavy_bins.values).ravel()
        pending = ((known_signs == 0) * heavy_bins.values**2).ravel()
        self.residuals = measurements.values - np.bincount(cells.ravel(), decoded, cell_count)
        self._noise_variances = np.repeat(heavy_bins.compute_noise_variances(sizes), sizes)
        self._pending_variances = np.bincount(cells.ravel(), pending, cell_count)

    def compute_sign_evidence(self) -> FloatArray:
        """Return the log likelihood ratio of each bin's known signs to random ones, or else 0."""
        values = self.heavy_bins.values
        measured = self.known_signs * self.residuals[self._cells] + values
        odds = 2 * values * measured * self.compute_precisions(self._cells) * self.known_signs**2
        return signs.compute_evidence(np.clip(odds, -_MAX_SIGN_LOG_ODDS, _MAX_SIGN_LOG_ODDS))

    def refine_values(self) -> FloatArray:
        """Return the decoded bins' values, pooled from the round and the cells without outliers."""
        bins = self.heavy_bins
        errors = self.known_signs * self.residuals[self._cells]
        precisions = self.compute_precisions(self._cells)
        precisions *= errors**2 * precisions < MAX_MISFIT
        total_precisions = precisions.sum(axis=0) + bins.bin_count / bins.residual_variance
        return np.asarray(bins.values + (precisions * errors).sum(axis=0) / total_precisions)

    def compute_precisions(
        self, cells: IntArray | slice, own_variances: FloatArray | float = 0.0
    ) -> FloatArray:
        """Return the inverse variance of `cells`, or 0 where undecoded bins dominate it.

        `own_variances` is the part of the pending variance that the caller models itself.
        """
        noise = self._noise_variances[cells]
        pending = np.maximum(self._pending_variances[cells] - own_variances, 0)
        return np.where(pending <= _MAX_PENDING_TO_NOISE * noise, 1 / (noise + pending), 0.0)
