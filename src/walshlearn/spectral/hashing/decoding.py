"""Queries flips until the heavy bins of a round are decoded. All outputs share the flips."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.runtime import IntArray, map_in_threads
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard
from walshlearn.core.context import RunContext
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task
from walshlearn.spectral.hashing import signs
from walshlearn.spectral.hashing.flips import FlipSchedule, generate_flipped_inputs
from walshlearn.spectral.hashing.heavy_bins import HeavyBins
from walshlearn.spectral.hashing.planning import (
    MIN_BITS_PER_FLIP,
    DecodingPlan,
    compute_cost_factor,
    select_best_plan,
)
from walshlearn.spectral.hashing.subspace import SubspaceHash
from walshlearn.spectral.hashing.term_decoder import TermDecoder
from walshlearn.spectral.least_squares import SparseFit
from walshlearn.spectral.relevance import find_relevant_inputs


@dataclass(frozen=True, kw_only=True)
class DecodingConfig:
    """The limits of decoding one round.

    Attributes:
        max_iterations: The information sets in one search, with few inputs and costly queries.
        large_input_count: With more inputs, an iteration is slower, and fewer are made.
        max_flips_per_input: With `extra_flips`, limits the queries of the round.
        extra_flips: See `max_flips_per_input`.
        max_plan_growth: Bins that need this many times the first plan's queries per flip are
            left to the next round.
        max_bits_per_input: With `extra_bits`, the information after which a bin is abandoned.
        extra_bits: See `max_bits_per_input`.
        min_split_share: Once this share of the bins is decoded, collisions are sought.
        min_reference_share: Once this share is decoded, the decoded bins set the limit.
        reference_quantile: The quantile of their information that is used.
        max_reference_ratio: The limit, as a multiple of that quantile.
    """

    max_iterations: int = 80
    large_input_count: int = 600
    max_flips_per_input: int = 3
    extra_flips: int = 100
    max_plan_growth: int = 4
    max_bits_per_input: float = 1.4
    extra_bits: int = 24
    min_split_share: float = 0.5
    min_reference_share: float = 0.6
    reference_quantile: float = 0.9
    max_reference_ratio: float = 1.8


_CONFIG = DecodingConfig()


class _DecodingProgress:
    """Tracks the information that each heavy bin should have got, to abandon the hopeless ones."""

    def __init__(self, decoder: TermDecoder) -> None:
        self.decoder = decoder
        self._expected_bits = np.zeros(len(decoder.heavy_bins))
        self._bits_per_flip = np.zeros(len(decoder.heavy_bins))

    def update_rates(self, rng: np.random.Generator, queries_per_flip: int) -> None:
        pending = np.flatnonzero(~self.decoder.is_decoded)
        bins = self.decoder.heavy_bins.select_bins(pending)
        self._bits_per_flip[pending] = signs.estimate_information(rng, bins, queries_per_flip)

    def record_flips(self, flip_count: int) -> None:
        self._expected_bits += flip_count * self._bits_per_flip * ~self.decoder.is_decoded

    def decode_terms(self, input_indices: IntArray) -> None:
        """Decode what the flips determine. Once that is much, split the bins with two terms."""
        decoder = self.decoder
        decoder.decode_pending(input_indices)
        while decoder.is_decoded.mean() >= _CONFIG.min_split_share:
            decoder.revoke_refuted_terms()
            origins = decoder.split_collisions()
            if origins.min() >= 0:
                return
            # A new entry counts as having had as much information as any other.
            origins[origins < 0] = self._expected_bits.argmax()
            self._expected_bits = self._expected_bits[origins]
            self._bits_per_flip = self._bits_per_flip[origins]
            decoder.decode_pending(input_indices)

    def count_informative_bins(self, input_count: int) -> int:
        """Return how many decodable bins get at least `MIN_BITS_PER_FLIP` under the plan."""
        rates = self._bits_per_flip[self.get_decodable_bins(input_count)]
        return int(np.count_nonzero(rates > MIN_BITS_PER_FLIP))

    def get_decodable_bins(self, input_count: int) -> IntArray:
        """Return the positions of the pending bins that more flips could still decode."""
        decoder = self.decoder
        max_bits = _CONFIG.max_bits_per_input * input_count + _CONFIG.extra_bits
        if min(decoder.is_decoded.mean(), decoder.decoded_fraction) > _CONFIG.min_reference_share:
            decoded_bits = self._expected_bits[decoder.is_decoded]
            reference_bits = float(np.quantile(decoded_bits, _CONFIG.reference_quantile))
            max_bits = min(max_bits, _CONFIG.max_reference_ratio * reference_bits)
        return np.flatnonzero(~decoder.is_decoded & (self._expected_bits < max_bits))


class RoundDecoder:
    """Decodes the heavy bins of one hashing round.

    Args:
        context: The run.
        subspace_hash: The round's hash.
        heavy_bins: The heavy bins of each output's residual, by output index.
        fits: The fits that define those residuals, by output index.

    Attributes:
        flipped_rows: The queries of all flips.
    """

    def __init__(
        self,
        context: RunContext,
        subspace_hash: SubspaceHash,
        heavy_bins: Mapping[int, HeavyBins],
        fits: Mapping[int, SparseFit],
    ) -> None:
        self.flipped_rows = SampleBuffer()
        self._context = context
        self._hash = subspace_hash
        self._fits = fits
        input_count = context.input_count
        large_count = _CONFIG.large_input_count
        cost_factor = compute_cost_factor(context.properties.has_low_query_cost, len(heavy_bins))
        iterations = _CONFIG.max_iterations * large_count // max(input_count, large_count)
        self._decoders: dict[int, TermDecoder] = {}
        for index, bins in heavy_bins.items():
            rng = np.random.default_rng(context.rng.integers(1 << 62))
            known_terms = fits[index].parities[np.argsort(-np.abs(fits[index].weights))]
            self._decoders[index] = TermDecoder(
                rng, subspace_hash, bins, known_terms, iterations // cost_factor**2
            )
        self._active = {
            index: _DecodingProgress(decoder) for index, decoder in self._decoders.items()
        }
        # A Boolean function of very many inputs seldom depends on most of them.
        is_boolean = set(heavy_bins) <= set(context.encoding.boolean_outputs)
        self._schedule = FlipSchedule(
            context.rng, input_count, cost_factor, is_boolean and input_count > large_count
        )

    def decode_terms(self, initial_plan: DecodingPlan) -> Task[dict[int, TermDecoder]]:
        """Query flips while they help. Return each output's decoder, by output index."""
        budget = self._context.budget
        max_flips = _CONFIG.max_flips_per_input * self._context.input_count + _CONFIG.extra_flips
        initial_rows = budget.requested_rows
        max_requested_rows = initial_rows + initial_plan.queries_per_flip * max_flips
        max_queries_per_flip = _CONFIG.max_plan_growth * initial_plan.queries_per_flip

        def get_query_budget() -> int:
            remaining_rows = max_requested_rows - budget.requested_rows
            return min(budget.remaining_training_queries, remaining_rows)

        plan: DecodingPlan | None = initial_plan
        planned_bin_count = 0
        while plan and plan.queries_per_flip <= min(get_query_budget(), max_queries_per_flip):
            if not planned_bin_count:
                for progress in self._active.values():
                    progress.update_rates(self._context.rng, plan.queries_per_flip)
                planned_bin_count = self._count_informative_bins()
                if not planned_bin_count:
                    break
            yield from self._narrow_inputs(plan.queries_per_flip)
            max_rows = min(get_query_budget(), self._context.chunk_size)
            yield from self._query_flips(plan.queries_per_flip, max_rows)
            decodable_bins = self._drop_finished_outputs()
            if not decodable_bins:
                break
            if self._count_informative_bins() <= planned_bin_count // 2:
                planned_bin_count = 0
                plan = select_best_plan(
                    self._context.rng,
                    decodable_bins,
                    min_bits=1,
                    max_bits=0,
                    query_budget=budget.remaining_training_queries,
                    has_low_query_cost=self._context.properties.has_low_query_cost,
                )
        # If the budget does not cover another such round, only computation can decode more.
        if budget.remaining_training_queries < budget.requested_rows - initial_rows:
            for decoder in self._decoders.values():
                budget.check_deadline()
                decoder.raise_effort()
                decoder.decode_pending(self._schedule.input_indices)
        return self._decoders

    def _count_informative_bins(self) -> int:
        input_count = len(self._schedule.input_indices)
        return sum(each.count_informative_bins(input_count) for each in self._active.values())

    def _drop_finished_outputs(self) -> list[HeavyBins]:
        """Deactivate the outputs without a decodable bin, and return the others' decodable bins."""
        decodable_bins = []
        for index, progress in list(self._active.items()):
            positions = progress.get_decodable_bins(len(self._schedule.input_indices))
            if len(positions):
                decodable_bins.append(progress.decoder.heavy_bins.select_bins(positions))
            else:
                del self._active[index]
        return decodable_bins

    def _narrow_inputs(self, queries_per_flip: int) -> Task[None]:
        """Restrict the flips to the relevant inputs, where group tests could save queries."""
        context = self._context
        avoidable_queries = queries_per_flip * self._schedule.avoidable_flips
        if (
            not avoidable_queries
            or not context.noise_estimate.is_deterministic
            or context.properties.has_low_query_cost
        ):
            return
        query_budget = min(avoidable_queries, context.budget.remaining_training_queries) // 2
        input_indices = yield from find_relevant_inputs(
            context.rng, context.input_count, context.encoding, list(self._active), query_budget
        )
        if input_indices is not None:
            self._schedule.input_indices = input_indices

    def _query_flips(self, queries_per_flip: int, max_rows: int) -> Task[None]:
        """Query the next batch of flips, and decode what they determine."""
        context = self._context
        min_flips = context.properties.free_rows // queries_per_flip
        flags = self._schedule.generate_batch(max(max_rows // queries_per_flip, 1), min_flips)
        bases = signs.sample_subspace_bases(
            context.rng, self._hash.bin_count, queries_per_flip, len(flags)
        )
        inputs = generate_flipped_inputs(self._hash, bases, flags)
        outputs = yield from self.flipped_rows.query_and_store(inputs)

        def update_output(index: int) -> None:
            context.budget.check_deadline()
            progress = self._active[index]
            progress.record_flips(len(flags))
            values = context.encoding.get_signed_values(outputs, index)
            residual = self._fits[index].compute_residual(inputs, values).reshape(len(flags), -1)
            bins = apply_walsh_hadamard(residual / queries_per_flip)
            progress.decoder.add_measurements(flags, bases, bins)
            progress.decode_terms(self._schedule.input_indices)

        map_in_threads(update_output, list(self._active))
