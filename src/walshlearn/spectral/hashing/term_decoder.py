"""Decodes the terms of a round's heavy bins from their signs under flips."""

import math
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.spectral.hashing import signs
from walshlearn.spectral.hashing.collisions import find_collisions
from walshlearn.spectral.hashing.heavy_bins import HeavyBins
from walshlearn.spectral.hashing.measurements import CellResiduals, FlipMeasurements
from walshlearn.spectral.hashing.neighbors import match_neighbors
from walshlearn.spectral.hashing.parity_checks import ParityChecks
from walshlearn.spectral.hashing.subspace import SubspaceHash


@dataclass(frozen=True, kw_only=True)
class TermDecoderConfig:
    """The acceptance thresholds of term decoding.

    Attributes:
        acceptance_margin: The log odds against a wrong term that satisfies the checks.
        final_effort_bins: A last search may take as long as a usual one on this many bins.
        max_effort_factor: Upper bound on its information sets for each bin, over the usual.
        min_log_odds_change: Decoding repeats while decoded terms change other signs by this much.
    """

    acceptance_margin: float = 4.0
    final_effort_bins: int = 96
    max_effort_factor: int = 8
    min_log_odds_change: float = 1.0


_CONFIG = TermDecoderConfig()


class TermDecoder:
    """Accumulates the measurements of one output's heavy bins, and decodes their terms.

    Args:
        rng: Drives the search.
        subspace_hash: The round's hash.
        heavy_bins: The bins to decode.
        known_terms: The terms of the fit, the largest first.
        max_iterations: Upper bound on the information sets in one search.

    Attributes:
        heavy_bins: The bins, with two entries for each that was split.
        is_decoded: Whether each heavy bin's term is known, of shape (heavy_count,).
        log_odds: At [f, j], the log odds that heavy bin j kept its sign under flip f.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        subspace_hash: SubspaceHash,
        heavy_bins: HeavyBins,
        known_terms: Parities,
        max_iterations: int,
    ) -> None:
        heavy_count = len(heavy_bins)
        self.heavy_bins = heavy_bins
        self.is_decoded = np.zeros(heavy_count, np.bool_)
        self._rng = rng
        self._hash = subspace_hash
        self._known_terms = known_terms
        self._max_iterations = max(max_iterations, 1)
        self._input_count = len(subspace_hash.hash_matrix)
        self._term_flags = np.zeros((heavy_count, self._input_count), np.bool_)
        self._measurements = FlipMeasurements(self._input_count)
        self._cells = np.zeros((0, heavy_count), np.int64)
        self.log_odds = np.zeros((0, heavy_count))

    def add_measurements(self, flags: BoolArray, bases: IntArray, bins: FloatArray) -> None:
        """Record the results of some flips, as `FlipMeasurements.add_batch` does."""
        self._measurements.add_batch(flags, bases, bins)
        new_cells = self._measurements.find_cells(self.heavy_bins.indices, first_batch=-1)
        self._cells = np.vstack([self._cells, new_cells])
        self.log_odds = np.vstack([self.log_odds, self._estimate_signs(slice(-len(flags), None))])

    @property
    def decoded_fraction(self) -> float:
        """The decoded share of the heavy bins' weight."""
        return float(np.average(self.is_decoded, weights=self.heavy_bins.values**2))

    def decode_pending(self, input_indices: IntArray) -> None:
        """Decode terms over `input_indices`, and subtract each from the folded bins it shares."""
        checks = ParityChecks(self._hash, self._measurements.flags, input_indices)
        while not self.is_decoded.all() and self._decode_neighbors() | self._decode_checks(checks):
            previous_log_odds = self.log_odds
            self.log_odds = self._estimate_signs(slice(None))
            changes = np.abs(self.log_odds - previous_log_odds)[:, ~self.is_decoded]
            if changes.max(initial=0) < _CONFIG.min_log_odds_change:
                return

    def raise_effort(self) -> None:
        """Try more information sets from now on, the fewer bins are pending."""
        pending_count = max(int(np.count_nonzero(~self.is_decoded)), 1)
        factor = min(_CONFIG.final_effort_bins // pending_count, _CONFIG.max_effort_factor)
        self._max_iterations *= max(factor, 1)

    def revoke_refuted_terms(self) -> None:
        """Mark as undecoded the terms that matched their first flips by chance."""
        evidence = self._compute_cell_residuals().compute_sign_evidence()
        if (is_refuted := evidence < -_CONFIG.acceptance_margin).any():
            self.is_decoded &= ~is_refuted
            self.log_odds = self._estimate_signs(slice(None))

    def split_collisions(self) -> IntArray:
        """Replace each bin that holds two terms by two undecoded entries of `heavy_bins`.

        Returns:
            The previous position of each entry, or -1 for a new one.
        """
        bins = self.heavy_bins
        indices, weights = find_collisions(self._compute_cell_residuals())
        kept = np.flatnonzero(~np.isin(bins.indices, indices))
        if not len(indices):
            return kept
        values = np.append(bins.values[kept], weights)
        order = np.argsort(-np.abs(values), kind="stable")
        origins = np.append(kept, np.full(weights.size, -1))[order]
        all_indices = np.append(bins.indices[kept], indices.repeat(2))[order]
        self.heavy_bins = replace(bins, indices=all_indices, values=values[order])
        self.is_decoded = self.is_decoded[origins] & (origins >= 0)
        self._term_flags = self._term_flags[origins]
        self._cells = self._measurements.find_cells(all_indices)
        self.log_odds = self._estimate_signs(slice(None))
        return origins

    def get_decoded_terms(self) -> tuple[Parities, FloatArray]:
        """Return the decoded terms, and their coefficients from the round and the flips."""
        values = self._compute_cell_residuals().refine_values()
        parities = self._build_decoded_parities()
        _, bin_signs = self._hash.compute_bins_and_signs(parities)
        return parities, bin_signs * values[self.is_decoded]

    def _compute_cell_residuals(self) -> CellResiduals:
        known_signs = self._compute_known_signs(slice(None))
        return CellResiduals(self._measurements, self.heavy_bins, self._cells, known_signs)

    def _build_decoded_parities(self) -> Parities:
        flags = self._term_flags[self.is_decoded]
        return Parities.from_flags(self._input_count, np.arange(self._input_count), flags)

    def _compute_known_signs(self, flips: slice) -> FloatArray:
        """Return, at [f, j], the sign of heavy bin j under flip f, or 0 if it is undecoded."""
        known_signs = np.zeros(self._cells[flips].shape)
        if self.is_decoded.any():
            rows = BitMatrix.from_array(self._measurements.flags[flips])
            is_negated = self._build_decoded_parities().compute_bits(rows).to_array()
            known_signs[:, self.is_decoded] = 1 - 2.0 * is_negated
        return known_signs

    def _estimate_signs(self, flips: slice) -> FloatArray:
        measurements = self._measurements
        return signs.estimate_signs(
            self.heavy_bins,
            self._cells[flips] - measurements.first_cells[flips],
            measurements.values[self._cells[flips]],
            measurements.subspace_sizes[flips],
            self._compute_known_signs(flips),
        )

    def _accept_terms(self, positions: IntArray, flags: BoolArray) -> bool:
        """Record terms, but each only once for the two entries of a bin. Return whether any was."""
        has_progress = False
        indices = self.heavy_bins.indices
        for position, term in zip(positions, flags, strict=True):
            siblings = self._term_flags[self.is_decoded & (indices == indices[position])]
            if not (len(siblings) and (siblings == term).all()):
                self._term_flags[position] = term
                self.is_decoded[position] = True
                has_progress = True
        return has_progress

    def _decode_neighbors(self) -> bool:
        """Try the neighbors of the known and decoded terms. Return whether any was accepted."""
        pending = np.flatnonzero(~self.is_decoded)
        positions, flags = match_neighbors(
            self._build_decoded_parities() + self._known_terms,
            self._hash,
            self.heavy_bins.indices[pending],
            self._measurements.flags,
            self.log_odds[:, pending],
            _CONFIG.acceptance_margin + math.log(len(self.heavy_bins)),
        )
        return self._accept_terms(pending[positions], flags)

    def _decode_checks(self, checks: ParityChecks) -> bool:
        pending = np.flatnonzero(~self.is_decoded)
        positions, flags = checks.decode_bins(
            self._rng,
            self.heavy_bins.indices[pending],
            self.log_odds[:, pending],
            _CONFIG.acceptance_margin + math.log(len(self.heavy_bins)) / 2,
            self._max_iterations,
        )
        return self._accept_terms(pending[positions], flags)
