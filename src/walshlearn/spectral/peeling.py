"""Peeling: decode a round's heavy bins, subtract their terms, and hash the residual again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from walshlearn.bits.runtime import map_in_threads
from walshlearn.core.context import RunContext
from walshlearn.core.tasks import Task
from walshlearn.spectral.hashing.decoding import RoundDecoder
from walshlearn.spectral.hashing.heavy_bins import HeavyBins
from walshlearn.spectral.hashing.planning import DecodingPlan, create_initial_plan
from walshlearn.spectral.hashing.subspace import HashedSample, floor_power_of_two
from walshlearn.spectral.hashing.term_decoder import TermDecoder
from walshlearn.spectral.output_state import OutputSearchState

MIN_BIN_COUNT = 8


@dataclass(frozen=True, kw_only=True)
class PeelingConfig:
    """The budgets and round sizes of peeling.

    Attributes:
        max_failed_rounds: Over 1, since terms that cancel in one round are apart in the next.
        min_decoded_fraction: A round that decodes less of the heavy bins' weight has failed.
        initial_gain_exponent: The first round's budget scales with its share of the variance to
            this power: before any success, a small share suggests a long tail of small terms.
        later_multiplier_divisor: Reduces the budget multiplier after the first round.
        min_budget_multiplier: Lower bound on the reduced multiplier.
        round_budget_divisor: A later round takes at most the remaining queries over this.
        base_bin_count: A round that has heavy bins gets at least this many bins, if limits allow.
        bins_per_heavy_bin: With fewer bins, collisions are likely.
        separated_variance_fraction: With less in the heavy bins, collisions are likely too.
        bins_per_decoding_query: While they are, the bins grow to this times the plan's queries.
        decoding_reserve: The queries kept from bin splitting, as a multiple of the plan's.
        split_budget_divisor: Splitting may still use the remaining queries over this.
        probe_budget_divisor: Without a plan, bins that are not normally distributed are split,
            up to the query budget over this.
        max_shrink_ratio: The next round has at least the bins of the last one over this.
        next_round_snr: The next round's signal-to-noise ratio for the weakest heavy bin.
        bins_per_undecoded_bin: Its bins for each heavy bin that was not decoded.
    """

    max_failed_rounds: int = 2
    min_decoded_fraction: float = 0.4
    initial_gain_exponent: int = 2
    later_multiplier_divisor: int = 4
    min_budget_multiplier: int = 2
    round_budget_divisor: int = 3
    base_bin_count: int = 64
    bins_per_heavy_bin: int = 48
    separated_variance_fraction: float = 0.99
    bins_per_decoding_query: float = 1.7
    decoding_reserve: float = 1.5
    split_budget_divisor: int = 4
    probe_budget_divisor: int = 12
    max_shrink_ratio: int = 4
    next_round_snr: int = 24
    bins_per_undecoded_bin: int = 12


_CONFIG = PeelingConfig()


def peel_terms(
    context: RunContext,
    states: Sequence[OutputSearchState],
    hashed: HashedSample,
    max_bins: int,
    search_queries: int,
) -> Task[HashedSample | None]:
    """Add decoded terms to each state's fit, for as long as the gain justifies the queries.

    Args:
        context: The run.
        states: The outputs to improve.
        hashed: The first round.
        max_bins: Upper bound on the bins of a round.
        search_queries: The rows that the search has requested so far, which scale the budget.

    Returns:
        The last round if it was not decoded, so that the next call can extend it. Else None.
    """
    budget = context.budget
    active = {state.output_index: state for state in states}
    multiplier = float(np.mean([state.budget_multiplier for state in states]))
    query_budget = multiplier * search_queries
    multiplier = max(multiplier / _CONFIG.later_multiplier_divisor, _CONFIG.min_budget_multiplier)
    other_queries = budget.requested_rows - search_queries
    gain_exponent = _CONFIG.initial_gain_exponent
    failed_rounds = 0
    while True:
        hashed, heavy_bins, plan = yield from _split_bins(
            context, active, hashed, max_bins, query_budget, gain_exponent
        )
        if plan is None:
            return hashed
        fits = {index: active[index].fit for index in heavy_bins}
        decoder = RoundDecoder(context, hashed.hash, heavy_bins, fits)
        decoders = yield from decoder.decode_terms(plan)
        decoded_fractions = [
            decoders[index].decoded_fraction
            for index, bins in heavy_bins.items()
            if active[index].add_decoded_terms(*decoders[index].get_decoded_terms(), bins)
        ]
        if sum(decoded_fractions) < _CONFIG.min_decoded_fraction * len(heavy_bins):
            failed_rounds += 1
        for index, bins in heavy_bins.items():
            is_sparse = bins.variance_fraction > _CONFIG.separated_variance_fraction
            if is_sparse and decoder.flipped_rows.row_count and not active[index].is_explained:
                active[index].complete_fit(*decoder.flipped_rows.concatenate_chunks())
        active = {index: active[index] for index in heavy_bins if not active[index].is_explained}
        if not active or failed_rounds == _CONFIG.max_failed_rounds:
            return None
        requested_bins = max(_compute_next_bin_count(decoders[index]) for index in active)
        max_queries = budget.remaining_training_queries // _CONFIG.round_budget_divisor
        bin_count = floor_power_of_two(min(requested_bins, max_bins, max_queries))
        if bin_count < MIN_BIN_COUNT:
            return None
        hashed = yield from HashedSample.query_subspace(
            context.rng, context.input_count, bin_count, context.chunk_size
        )
        query_budget = multiplier * (budget.requested_rows - other_queries)
        gain_exponent = 1


def _split_bins(
    context: RunContext,
    states: Mapping[int, OutputSearchState],
    hashed: HashedSample,
    max_bins: int,
    query_budget: float,
    gain_exponent: int,
) -> Task[tuple[HashedSample, dict[int, HeavyBins], DecodingPlan | None]]:
    """Double the bins of `hashed` until the large terms are in separate bins.

    Decoding a share s of the residual's variance may cost `query_budget * s**gain_exponent`.

    Returns:
        The extended round, the non-empty heavy bins by output index, and a plan if decoding them
        is within that cost or is required.
    """
    while True:
        remaining_queries = context.budget.remaining_training_queries
        all_bins = map_in_threads(methodcaller("find_heavy_bins", hashed), states.values())
        heavy_bins = {index: bins for index, bins in zip(states, all_bins, strict=True) if bins}
        plan = create_initial_plan(
            context.rng,
            list(heavy_bins.values()),
            input_count=context.input_count,
            query_budget=remaining_queries,
            has_low_query_cost=context.properties.has_low_query_cost,
        )
        is_required = any(states[k].requires_decoding(bins) for k, bins in heavy_bins.items())
        if plan and not is_required:
            mean_fraction = sum(bins.variance_fraction for bins in all_bins) / len(all_bins)
            gain = min(plan.variance_fraction, mean_fraction)
            if plan.query_count > query_budget * gain**gain_exponent:
                plan = None
        bin_limit = 0.0
        if plan:
            bin_limit = _compute_bin_limit(plan, list(heavy_bins.values()), remaining_queries)
        elif any(bins.has_excess_kurtosis for bins in all_bins):
            bin_limit = min(query_budget / _CONFIG.probe_budget_divisor, remaining_queries)
        if 2 * hashed.bin_count > min(bin_limit, max_bins):
            return hashed, heavy_bins, plan
        hashed = yield from HashedSample.query_subspace(
            context.rng, context.input_count, 2 * hashed.bin_count, context.chunk_size, hashed
        )


def _compute_bin_limit(
    plan: DecodingPlan, heavy_bins: Sequence[HeavyBins], remaining_queries: int
) -> float:
    """Return the most bins to use. More bins cost less than decoding collisions in a new round."""
    has_collisions = any(
        bins.variance_fraction < _CONFIG.separated_variance_fraction
        or _CONFIG.bins_per_heavy_bin * len(bins) > bins.bin_count
        for bins in heavy_bins
    )
    collision_bins = _CONFIG.bins_per_decoding_query * plan.query_count if has_collisions else 0
    useful_bins = max(collision_bins, _CONFIG.base_bin_count)
    available_queries = max(
        remaining_queries - _CONFIG.decoding_reserve * plan.query_count,
        remaining_queries / _CONFIG.split_budget_divisor,
    )
    return min(useful_bins, 2 * available_queries)


def _compute_next_bin_count(decoder: TermDecoder) -> int:
    """Size the next round for terms as small as the smallest heavy bin of this one."""
    bins = decoder.heavy_bins
    bin_count = max(
        bins.bin_count // _CONFIG.max_shrink_ratio,
        math.ceil(_CONFIG.next_round_snr * bins.residual_variance / bins.values[-1] ** 2),
        _CONFIG.bins_per_undecoded_bin * int(np.count_nonzero(~decoder.is_decoded)),
        _CONFIG.base_bin_count,
    )
    return min(bin_count, 2 * bins.bin_count)
