"""Chooses the queries per flip: fewer cost less, and more give more reliable signs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from walshlearn.spectral.hashing import signs
from walshlearn.spectral.hashing.heavy_bins import HeavyBins

MIN_BITS_PER_FLIP = 0.35
"""A heavy bin that gets less information from each flip counts as undecodable."""


@dataclass(frozen=True, kw_only=True)
class PlanningConfig:
    """The cost model of decoding.

    Attributes:
        low_degree_bits: The information that identifies a typical low-degree term.
        extra_check_bits: The information that any term needs beyond one bit for each input.
        max_planned_outputs: The plan is computed for at most this many outputs.
        max_cost_factor: Upper bound on the result of `compute_cost_factor`.
        sufficient_queries_per_bin: Queries per flip and heavy bin that make collisions rare.
        sufficient_snr: The signal-to-noise ratio at which a sign is reliable.
        information_exponent: Penalizes weak signs, which need more checks than their
            information implies.
        partial_budget_discount: Scales the score where the budget covers only low degrees.
    """

    low_degree_bits: int = 36
    extra_check_bits: int = 8
    max_planned_outputs: int = 4
    max_cost_factor: int = 16
    sufficient_queries_per_bin: int = 4
    sufficient_snr: int = 16
    information_exponent: int = 3
    partial_budget_discount: float = 0.5


_CONFIG = PlanningConfig()


@dataclass(frozen=True)
class DecodingPlan:
    """The expected cost and gain of decoding a round's heavy bins.

    Attributes:
        queries_per_flip: The size of the subspace on which each flip is queried.
        variance_fraction: The share of the residual's variance that should be decoded.
        query_count: The expected total number of queries.
    """

    queries_per_flip: int
    variance_fraction: float
    query_count: float


def compute_cost_factor(has_low_query_cost: bool, output_count: int) -> int:
    """Return the weight of computation, paid for each output, against queries, which are shared."""
    if has_low_query_cost:
        return _CONFIG.max_cost_factor
    return min(output_count, _CONFIG.max_cost_factor)


def create_initial_plan(
    rng: np.random.Generator,
    heavy_bins: Sequence[HeavyBins],
    *,
    input_count: int,
    query_budget: int,
    has_low_query_cost: bool,
) -> DecodingPlan | None:
    """Return `select_best_plan` for terms of which nothing is known yet."""
    cost_factor = compute_cost_factor(has_low_query_cost, len(heavy_bins))
    return select_best_plan(
        rng,
        heavy_bins,
        min_bits=min(input_count, _CONFIG.low_degree_bits * cost_factor),
        max_bits=input_count + _CONFIG.extra_check_bits,
        query_budget=query_budget,
        has_low_query_cost=has_low_query_cost,
    )


def select_best_plan(
    rng: np.random.Generator,
    heavy_bins: Sequence[HeavyBins],
    *,
    min_bits: int,
    max_bits: int,
    query_budget: int,
    has_low_query_cost: bool,
) -> DecodingPlan | None:
    """Return the plan that decodes the most Fourier weight per query.

    Args:
        rng: Drives the simulation of each plan.
        heavy_bins: The non-empty heavy bins of each output.
        min_bits: The information that a low-degree term still needs.
        max_bits: The information that an arbitrary term still needs.
        query_budget: The queries available.
        has_low_query_cost: Whether queries cost less than computation.

    Returns:
        The plan, or None if no bin is decodable within `query_budget`.
    """
    if not heavy_bins:
        return None
    planned = sorted(heavy_bins, key=lambda bins: -bins.variance_fraction)
    planned = planned[: _CONFIG.max_planned_outputs]
    query_budget = max(query_budget, 0)
    sufficient_size = max(map(_compute_sufficient_size, planned))
    max_size = int(min(sufficient_size, planned[0].bin_count, query_budget // min_bits))
    cost_factor = compute_cost_factor(has_low_query_cost, len(heavy_bins))
    min_size = max(map(len, planned)) * (cost_factor - 1) // _CONFIG.max_cost_factor
    min_size = min(min_size, max_size // 2)
    best_plan = None
    best_score = 0.0
    for dimension in reversed(range(min_size.bit_length(), max_size.bit_length())):
        size = 1 << dimension
        rates = np.concatenate([signs.estimate_information(rng, bins, size) for bins in planned])
        shares = np.concatenate(
            [bins.values**2 / (bins.weight + bins.residual_variance) for bins in planned]
        )
        shares *= (rates > MIN_BITS_PER_FLIP) & (rates * query_budget >= min_bits * size)
        covers_any_degree = rates * query_budget >= max_bits * size
        discounts = np.where(covers_any_degree, 1.0, _CONFIG.partial_budget_discount)
        score = float(shares @ (rates**_CONFIG.information_exponent * discounts)) / size
        if score > best_score:
            query_count = min_bits * size * float(shares.sum() / (shares @ rates))
            best_plan = DecodingPlan(size, float(shares.sum()) / len(planned), query_count)
            best_score = score
        elif best_plan and score <= best_score / 2:
            break
    return best_plan


def _compute_sufficient_size(bins: HeavyBins) -> float:
    """Return the queries per flip beyond which the signs of `bins` hardly improve."""
    noise_limited = _CONFIG.sufficient_snr * bins.residual_variance / bins.values[-1] ** 2
    return max(_CONFIG.sufficient_queries_per_bin * len(bins), float(noise_limited))
