"""The heavy bins of a hashing round. Each is taken to hold one coefficient of an unknown term."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray

_NORMAL_MEDIAN_MAGNITUDE = 0.6745


@dataclass(frozen=True, kw_only=True)
class HeavyBinConfig:
    """The thresholds that separate heavy bins from noise.

    Attributes:
        small_sample_correction: Raises the threshold by this over the bin count, as a ratio.
        min_z_score: A heavy bin exceeds two negligible terms by this many standard deviations.
        min_kurtosis_z_score: The standard errors at which excess kurtosis is significant.
        max_kurtosis: Above this, most bins hold no large term, and more bins would not help.
        base_collision_probability: The collision probability at a load factor of zero.
        load_per_collision_probability: The load factor that adds 1 to that probability.
    """

    small_sample_correction: int = 6
    min_z_score: float = 3.5
    min_kurtosis_z_score: float = 2.5
    max_kurtosis: float = 8.0
    base_collision_probability: float = 0.003
    load_per_collision_probability: int = 3


_CONFIG = HeavyBinConfig()


@dataclass(frozen=True)
class HeavyBins:
    """The bins of one output's residual that are significantly above the noise.

    Attributes:
        indices: The bin indices, by decreasing magnitude.
        values: The value of each of those bins.
        residual_variance: The output variance in all other bins: small terms and noise.
        bin_count: The number of bins in the round.
        has_excess_kurtosis: Whether the bins are not normally distributed. That indicates a
            sparse spectrum before any single bin is heavy.
        collision_probability: The probability that a heavy bin holds two terms. They look like
            one until a flip negates only one of them.
    """

    indices: IntArray
    values: FloatArray
    residual_variance: float
    bin_count: int
    has_excess_kurtosis: bool
    collision_probability: float

    @classmethod
    def from_bins(
        cls, bins: FloatArray, min_coefficient: float, resolution: float, max_count: int
    ) -> Self:
        """Select the bins that neither noise nor two negligible terms explain.

        Args:
            bins: The residual's transform on the round's subspace, of shape (bin_count,).
            min_coefficient: Smaller terms are negligible.
            resolution: The output's rounding error.
            max_count: Upper bound on the number of heavy bins.
        """
        magnitudes = np.abs(bins)
        bin_count = len(bins)
        max_negligible = 2 * (min_coefficient + resolution)
        if magnitudes.max() <= max_negligible:
            return cls(np.zeros(0, np.int64), np.zeros(0), 0.0, bin_count, False, 0.0)
        deviation = float(np.median(magnitudes)) / _NORMAL_MEDIAN_MAGNITUDE
        noise_margin = _CONFIG.min_z_score * deviation
        # The median of few bins is itself a noisy estimate.
        correction = 1 + _CONFIG.small_sample_correction / bin_count
        max_noise = (math.sqrt(2 * math.log(bin_count)) + 1) * correction * deviation
        indices = np.flatnonzero(magnitudes > max(max_noise, max_negligible + noise_margin))
        indices = indices[np.argsort(-magnitudes[indices], kind="stable")[:max_count]]
        squares = (magnitudes / magnitudes.max()) ** 2
        kurtosis = float(np.mean(squares**2) / np.mean(squares) ** 2) - 3
        min_kurtosis = _CONFIG.min_kurtosis_z_score * math.sqrt(24 / bin_count)
        has_excess_kurtosis = bool(
            min_kurtosis < kurtosis < _CONFIG.max_kurtosis
            and magnitudes.max() > 2 * min_coefficient + noise_margin
        )
        magnitudes[indices] = 0
        variance = float(np.sum(magnitudes**2)) + bin_count * resolution**2
        probability = len(indices) / bin_count / _CONFIG.load_per_collision_probability
        probability += _CONFIG.base_collision_probability
        return cls(indices, bins[indices], variance, bin_count, has_excess_kurtosis, probability)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def weight(self) -> float:
        """The sum of the squared values."""
        return float(np.sum(self.values**2))

    @property
    def variance_fraction(self) -> float:
        """The heavy bins' share of the residual's variance."""
        return self.weight / (self.weight + self.residual_variance) if len(self) else 0.0

    def compute_noise_variances(self, subspace_sizes: IntArray) -> FloatArray:
        """Return the variance of a folded bin about its heavy bins, whose values have errors."""
        return self.residual_variance * (1 / subspace_sizes + 2 / self.bin_count)

    def select_bins(self, positions: IntArray) -> Self:
        """Return the heavy bins at `positions` of `indices` and `values`."""
        return replace(self, indices=self.indices[positions], values=self.values[positions])
