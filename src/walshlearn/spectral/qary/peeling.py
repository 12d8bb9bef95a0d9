"""One round of hashing and peeling: sample a coset until its bins show, then decode them."""

import math
from collections import deque
from collections.abc import Mapping
from statistics import median

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task
from walshlearn.spectral.qary.decoding import TermDecoder
from walshlearn.spectral.qary.least_squares import Examples, TermFit
from walshlearn.spectral.qary.sample import LevelSample
from walshlearn.spectral.qary.shift_plans import plan_shifts
from walshlearn.spectral.qary.single_digits import MIN_SPARE_ROWS
from walshlearn.spectral.qary.subgroup import Coset, Shift, select_bins

_MIN_COSET_ROWS = 32
_COSET_GROWTH = 0.125
_MIN_EXPLAINED_FRACTION = 0.25
_NOISE_TOLERANCE = 2.0
_MAX_SPARSE_FRACTION = 0.05
_MIN_SIGNIFICANCE = 45.0
"""A stray bin may pass the threshold at one of the many steps, but not this one."""
_SHORT_GROWTH = 1.4
_LONG_GROWTH = 3.0
_MIN_SETTLED_RATIO = 0.7
_MIN_DOMINANCE = 2.0
_MIN_DENSE_ROWS = 256
_MIN_COST_SHARE = 0.3
_BUDGET_MARGIN = 1.4
_ROW_GROWTH = 1.1
_ROW_DECAY = 0.93
_RECENT_SHIFT_COUNT = 5
_MAX_ROWS_PER_COSET_ROW = 2
_MAX_BUDGET_SHARE = 1.2
"""What one shift may spend, relative to its planned share of the budget."""


class PeelingRound:
    """Finds terms that are missing from the fits of some outputs, whatever their order."""

    def __init__(self, sample: LevelSample, rng: np.random.Generator) -> None:
        self._sample = sample
        self._rng = rng
        self._coset = Coset.create_random(sample.constraints, rng)
        self._rows = SampleBuffer()
        self._candidates: dict[int, IntArray] = {}
        self._histories: dict[int, list[TermFit]] = {}

    @property
    def row_count(self) -> int:
        return self._rows.row_count

    def extend_coset(
        self, fits: Mapping[int, TermFit], max_rows: int
    ) -> Task[dict[int, TermDecoder] | None]:
        """Query more rows of the coset, and look for bins in the residuals of `fits`.

        Returns:
            A decoder for each output whose bins have settled and explain enough. None if the coset
            cannot grow by a step within `max_rows`.
        """
        if (row_count := max(int(_COSET_GROWTH * self.row_count), _MIN_COSET_ROWS)) > max_rows:
            return None
        sample = self._sample
        coset = self._coset
        if not (queried := (yield from self._extend_rows(self._rows, row_count))):
            return None
        codes, outputs = queried
        decoders = {}
        for index, fit in fits.items():
            residuals = outputs.get_column(index) - fit.terms.predict_values(codes)
            pivot_codes = codes[:, coset.pivots]
            examples = Examples(
                coset.level_counts[coset.pivots], pivot_codes, residuals, fit.examples.tolerance
            )
            history = self._histories.setdefault(index, [])
            start = self._candidates.get(index, pivot_codes[:0])
            bins, self._candidates[index] = select_bins(
                examples, start, sample.context.budget.check_deadline
            )
            history.append(bins)
            noise_variance = sample.context.noise_estimate.noise[index] * fit.examples.values.var()
            if self._is_worth_decoding(history, noise_variance):
                decoders[index] = TermDecoder(coset, history[-1], fit.terms)
        return decoders

    def _is_worth_decoding(self, history: list[TermFit], noise_variance: float) -> bool:
        """Decoding costs more than the coset, so it waits until more rows would add few bins."""
        bins = history[-1]
        energy = float(bins.terms.energies[1:].sum())
        unexplained = max(bins.residual_variance - _NOISE_TOLERANCE * noise_variance, 0)
        if energy <= _MIN_EXPLAINED_FRACTION * (energy + unexplained):
            return False
        if bins.is_exact:
            return True
        cost = plan_shifts(self._coset, [bins]).cost
        spare_rows = self._sample.available_rows - _COSET_GROWTH * self.row_count
        if bins.significances[1:].max() < _MIN_SIGNIFICANCE or _MIN_COST_SHARE * cost > spare_rows:
            return False
        is_last_chance = _BUDGET_MARGIN * cost > spare_rows
        if unexplained < _MAX_SPARSE_FRACTION * energy:
            earlier = _find_earlier_fit(history, _SHORT_GROWTH)
            return is_last_chance or bool(
                earlier and earlier.parameter_count >= bins.parameter_count
            )
        earlier = _find_earlier_fit(history, _SHORT_GROWTH if is_last_chance else _LONG_GROWTH)
        if not earlier or bins.residual_variance < _MIN_SETTLED_RATIO * earlier.residual_variance:
            return False
        # In a small coset, a few bins may be part of a table that more rows would show.
        is_dominant = energy > _MIN_DOMINANCE * unexplained and self.row_count >= _MIN_DENSE_ROWS
        return is_dominant or self.row_count >= cost

    def decode_terms(self, decoders: Mapping[int, TermDecoder], max_queries: int) -> Task[None]:
        """Give `decoders` the rows for all their digits, on at most `max_queries` queries."""
        plan = plan_shifts(self._coset, [each.bins for each in decoders.values()])
        remaining_cost = plan.cost
        # What recent shifts took, relative to the plan, sets the first rows of the next.
        ratios = deque([1.0], _RECENT_SHIFT_COUNT)
        for shift, planned_rows in zip(plan.shifts, plan.row_counts, strict=True):
            active = {index: each for index, each in decoders.items() if len(each.frequencies)}
            share = min(_MAX_BUDGET_SHARE * planned_rows / remaining_cost, 1)
            max_rows = min(int(share * max_queries), _MAX_ROWS_PER_COSET_ROW * self.row_count)
            first_rows = int(_ROW_DECAY * median(ratios) * planned_rows)
            row_count = yield from self._decode_shift(active, shift, first_rows, max_rows)
            ratios.append(row_count / planned_rows)
            max_queries -= row_count
            remaining_cost -= planned_rows

    def _decode_shift(
        self, decoders: dict[int, TermDecoder], shift: Shift, first_rows: int, max_rows: int
    ) -> Task[int]:
        """Query shifted rows until each of `decoders` has its digits, and return their number."""
        rows = SampleBuffer()
        row_count = max(first_rows, MIN_SPARE_ROWS)
        while decoders and rows.row_count < max_rows:
            added_count = min(row_count, max_rows) - rows.row_count
            if not (examples := (yield from self._extend_rows(rows, added_count, shift))):
                break
            codes, outputs = examples
            for index, decoder in list(decoders.items()):
                self._sample.context.budget.check_deadline()
                is_final = len(codes) == max_rows
                if decoder.decode_digits(shift, codes, outputs.get_column(index), is_final):
                    del decoders[index]
            row_count = math.ceil(_ROW_GROWTH * len(codes)) + 1
        return rows.row_count

    def _extend_rows(
        self, rows: SampleBuffer, row_count: int, shift: Shift | None = None
    ) -> Task[tuple[IntArray, OutputBatch] | None]:
        """Add rows of the shifted coset to `rows` and return all, or None if none is allowed."""
        sample = self._sample
        if not len(codes := self._coset.sample_rows(self._rng, row_count, shift)):
            return None
        inputs = sample.space.pack_codes(codes)
        rows.append_batch(inputs, (yield from sample.designed.query_and_store(inputs)))
        inputs, outputs = rows.concatenate_chunks()
        return sample.space.unpack_codes(inputs), outputs


def _find_earlier_fit(history: list[TermFit], growth: float) -> TermFit | None:
    """Return the latest fit since which the rows have grown by the factor `growth`."""
    max_rows = len(history[-1].residuals) / growth
    return next((each for each in reversed(history) if len(each.residuals) <= max_rows), None)
