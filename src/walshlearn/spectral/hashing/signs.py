"""Estimates the signs of many heavy bins from few queries.

A flip negates some inputs, and with them each term that has an odd number of those inputs. The
flipped round is queried only on a small subspace, which folds (aliases) its bins together. A
folded bin is a signed sum of heavy bins of known values, which gives a posterior over the signs.
"""

import math

import numpy as np

from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.runtime import FloatArray, IntArray, compile_kernel, map_chunks
from walshlearn.spectral.hashing.heavy_bins import HeavyBins

MAX_LOG_ODDS = 14.0
"""Upper bound on the magnitude of one measurement's log odds."""
_MAX_JOINT_SIGNS = 11  # heavy bins of one folded bin whose sign patterns are enumerated
_MAX_NOISE_TO_SIGNAL = 8  # A heavy bin that is weaker than this counts as noise.
_MAX_SQUARED_Z_SCORE = 40  # A sign pattern with a larger error has negligible likelihood.
_MAX_OUTLIER_PROBABILITY = 0.5
_MAX_OUTLIER_EXPONENT = 2.0
_SIMULATED_MEASUREMENTS = 256
_MIN_SIMULATED_FLIPS = 4
_WORK_PER_MEASUREMENT = 200


def sample_subspace_bases(
    rng: np.random.Generator, bin_count: int, subspace_size: int, subspace_count: int
) -> IntArray:
    """Return bases of random subspaces of a round's `bin_count` integer-encoded rows.

    The result has shape (subspace_count, log2(subspace_size)).
    """
    round_dimension = bin_count.bit_length() - 1
    dimension = subspace_size.bit_length() - 1
    # Each vector has a pivot bit that no other has, so the vectors are linearly independent.
    pivots = 1 << np.argsort(rng.random((subspace_count, round_dimension)), axis=1)[:, :dimension]
    vectors = rng.integers(bin_count, size=pivots.shape)
    bases: IntArray = vectors & ~pivots.sum(axis=1, keepdims=True) | pivots
    return bases


def span_subspaces(bases: IntArray) -> IntArray:
    """Return the rows that each of `bases` spans, of shape (subspace_count, subspace_size)."""
    codes = np.zeros((len(bases), 1), np.int64)
    for bit in range(bases.shape[1]):
        codes = np.hstack([codes, codes ^ bases[:, bit, None]])
    return codes


def compute_folded_bins(bin_indices: IntArray, bases: IntArray) -> IntArray:
    """Return, at [f, j], the folded index of `bin_indices[j]` on the subspace of `bases[f]`."""
    folded = np.zeros((len(bases), len(bin_indices)), np.int64)
    for bit in range(bases.shape[1]):
        parities = np.bitwise_count(bases[:, bit, None] & bin_indices) & 1
        folded |= parities.astype(np.int64) << bit
    return folded


def estimate_signs(
    heavy_bins: HeavyBins,
    folded_indices: IntArray,
    folded_values: FloatArray,
    subspace_sizes: IntArray,
    known_signs: FloatArray,
) -> FloatArray:
    """Compute the posterior of each heavy bin's sign under each flip.

    Args:
        heavy_bins: The unflipped values.
        folded_indices: At [f, j], the folded bin that holds heavy bin j under flip f.
        folded_values: At [f, j], the measured value of that folded bin.
        subspace_sizes: The number of folded bins of each flip.
        known_signs: At [f, j], +1 or -1 if the sign is known, and otherwise 0.

    Returns:
        At [f, j], the log odds that bin j kept its sign under flip f.
    """
    log_odds = np.zeros(folded_values.shape)
    scale = abs(float(heavy_bins.values[0]))
    noise_variances = heavy_bins.compute_noise_variances(subspace_sizes) / scale**2
    map_chunks(
        _compute_sign_posteriors,
        len(folded_values),
        1,
        _WORK_PER_MEASUREMENT * folded_values.size,
        heavy_bins.values / scale,
        folded_indices,
        folded_values / scale,
        int(subspace_sizes.max()),
        noise_variances,
        known_signs,
        heavy_bins.collision_probability,
        log_odds,
    )
    return log_odds


def compute_information(log_odds: FloatArray) -> FloatArray:
    """Return the information of each measurement in bits: 1 minus its binary entropy."""
    magnitudes = np.abs(log_odds)
    error_odds = np.exp(-magnitudes)
    entropy = np.log1p(error_odds) + magnitudes * error_odds / (1 + error_odds)
    bits: FloatArray = 1 - entropy / math.log(2)
    return bits


def compute_evidence(log_odds: FloatArray) -> FloatArray:
    """Return, for each column, the log likelihood ratio of kept signs to random ones."""
    return np.asarray((math.log(2) - np.logaddexp(0, -log_odds)).sum(axis=0))


def estimate_information(
    rng: np.random.Generator, heavy_bins: HeavyBins, subspace_size: int
) -> FloatArray:
    """Return each heavy bin's bits per flip of `subspace_size` queries, by simulation."""
    flip_count = max(_SIMULATED_MEASUREMENTS // len(heavy_bins), _MIN_SIMULATED_FLIPS)
    bases = sample_subspace_bases(rng, heavy_bins.bin_count, subspace_size, flip_count)
    folded = compute_folded_bins(heavy_bins.indices, bases)
    flip_offsets = subspace_size * np.arange(flip_count)[:, None]
    _, groups = np.unique(folded + flip_offsets, return_inverse=True)
    factors = rng.uniform(-1, 1, folded.shape)
    has_collision = rng.random(folded.shape) < heavy_bins.collision_probability
    factors = np.where(has_collision, factors, np.sign(factors))
    sums = np.bincount(groups.ravel(), (factors * heavy_bins.values).ravel())
    measured = rng.normal(sums, math.sqrt(heavy_bins.residual_variance / subspace_size))
    sizes = np.full(flip_count, subspace_size)
    log_odds = estimate_signs(heavy_bins, folded, measured[groups], sizes, np.zeros(folded.shape))
    bits: FloatArray = compute_information(log_odds).mean(axis=0)
    return bits


@compile_kernel
def _compute_sign_posteriors(
    values: FloatArray,
    folded_indices: IntArray,
    folded_values: FloatArray,
    max_subspace_size: int,
    noise_variances: FloatArray,
    known_signs: FloatArray,
    collision_probability: float,
    log_odds: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Fill rows `start` to `stop` of `log_odds`. See `estimate_signs`."""
    heavy_count = len(values)
    # Linked lists of the heavy bins in each folded bin, by decreasing magnitude.
    list_heads = allocate_aligned(max_subspace_size, np.int64)
    for index in range(max_subspace_size):
        list_heads[index] = -1
    list_next = allocate_aligned(heavy_count, np.int64)
    members = allocate_aligned(heavy_count, np.int64)
    errors = allocate_aligned(1 << _MAX_JOINT_SIGNS, np.float64)
    positive_likelihoods = allocate_aligned(_MAX_JOINT_SIGNS, np.float64)
    for flip in range(start, stop):
        for index in range(heavy_count - 1, -1, -1):
            list_next[index] = list_heads[folded_indices[flip, index]]
            list_heads[folded_indices[flip, index]] = index
        for head in range(heavy_count):
            index = list_heads[folded_indices[flip, head]]
            list_heads[folded_indices[flip, head]] = -1
            residual = folded_values[flip, head]
            member_count = 0
            total_variance = noise_variances[flip]
            while index >= 0:
                if known_signs[flip, index]:
                    residual -= known_signs[flip, index] * values[index]
                else:
                    members[member_count] = index
                    member_count += 1
                    total_variance += values[index] ** 2
                index = list_next[index]
            # The smallest members count as noise where they are too many or too weak.
            variance = noise_variances[flip]
            while member_count > _MAX_JOINT_SIGNS or (
                member_count > 1
                and values[members[member_count - 1]] ** 2 < variance / _MAX_NOISE_TO_SIGNAL
            ):
                member_count -= 1
                variance += values[members[member_count]] ** 2
            if member_count == 0:
                continue
            errors[0] = residual
            for k in range(member_count):
                value = values[members[k]]
                positive_likelihoods[k] = 0.0
                for pattern in range(1 << k):
                    errors[pattern | 1 << k] = errors[pattern] - value
                    errors[pattern] += value
            total = 0.0
            for pattern in range(1 << member_count):
                if errors[pattern] ** 2 < _MAX_SQUARED_Z_SCORE * variance:
                    likelihood = math.exp(-(errors[pattern] ** 2) / (2 * variance))
                    total += likelihood
                    for k in range(member_count):
                        positive_likelihoods[k] += likelihood * (pattern >> k & 1)
            # Each sign gets half of the likelihood that the bin is no signed sum of its members.
            prior = min(collision_probability * member_count, _MAX_OUTLIER_PROBABILITY)
            outlier = prior * 2.0 ** (member_count - 1) * math.sqrt(variance / total_variance)
            outlier *= math.exp(-min(residual**2 / (4 * total_variance), _MAX_OUTLIER_EXPONENT))
            for k in range(member_count):
                positive = positive_likelihoods[k]
                odds = (positive + outlier) / (max(total - positive, 0.0) + outlier)
                log_odds[flip, members[k]] = min(max(math.log(odds), -MAX_LOG_ODDS), MAX_LOG_ODDS)
