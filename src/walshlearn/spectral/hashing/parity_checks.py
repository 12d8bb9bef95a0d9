"""Decodes terms from parity checks, with no use of the known terms.

A flip of one input measures whether a term has that input. A flip of a group is a parity check on
the term, and so is each bit of its bin index. The decoded term is the most likely one that
satisfies the checks: a few checks determine a low-degree term, and for any other term they correct
sign errors.
"""

import math
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.spectral.hashing import signs
from walshlearn.spectral.hashing.subspace import SubspaceHash
from walshlearn.spectral.hashing.syndromes import decode_syndromes


@dataclass(frozen=True, kw_only=True)
class ParityCheckConfig:
    """The priors and the effort of decoding.

    Attributes:
        bin_index_log_odds: The log odds of a bit of the bin index, which is known exactly.
        prior_degree: The expected degree of a term in the low-degree search.
        min_extra_bits: That search needs this much information beyond the index of one input.
        pilot_bin_count: The bins on which that search is tried before it runs on the rest.
        min_priority_jitter: The lower end of a random factor on each bin's priority as a pilot.
        determined_extra_bits: With this many bits more than inputs, any term is determined.
        determined_iterations: The information sets that are tried for such a term.
    """

    bin_index_log_odds: float = 2 * signs.MAX_LOG_ODDS
    prior_degree: int = 3
    min_extra_bits: int = 8
    pilot_bin_count: int = 6
    min_priority_jitter: float = 0.7
    determined_extra_bits: float = 5.8
    determined_iterations: int = 3


_CONFIG = ParityCheckConfig()


class ParityChecks:
    """The checks that a round and its flips give on terms over `input_indices`.

    Args:
        subspace_hash: The round's hash.
        flip_flags: At [f, i], whether flip f negated input i.
        input_indices: The inputs that a term may have.
    """

    def __init__(
        self, subspace_hash: SubspaceHash, flip_flags: BoolArray, input_indices: IntArray
    ) -> None:
        self._input_indices = input_indices
        self._input_count = flip_flags.shape[1]
        self._shifts = np.arange(subspace_hash.dimension)
        self._is_single = np.count_nonzero(flip_flags, axis=1) == 1
        self._single_inputs = flip_flags[self._is_single].argmax(axis=1)
        index_checks = subspace_hash.hash_matrix[input_indices] >> self._shifts[:, None] & 1 == 1
        checks = np.vstack([index_checks, flip_flags[~self._is_single][:, input_indices]])
        self._check_count = len(checks)
        matrix = BitMatrix.from_array(np.hstack([checks, np.eye(len(checks), dtype=np.bool_)]))
        self._columns = np.ascontiguousarray(matrix.words[:, : math.ceil(len(checks) / 64)].T)

    def decode_bins(
        self,
        rng: np.random.Generator,
        bin_indices: IntArray,
        flip_odds: FloatArray,
        min_evidence: float,
        max_iterations: int,
    ) -> tuple[IntArray, BoolArray]:
        """Try each bin that has enough information.

        Args:
            rng: Drives the search.
            bin_indices: The bins to decode.
            flip_odds: At [f, j], the log odds that bin j kept its sign under flip f.
            min_evidence: The log odds against a chance match that a term needs.
            max_iterations: Upper bound on the information sets for one bin.

        Returns:
            The positions in `bin_indices` of the decoded bins, and the inputs of each one's term.
        """
        active_count = len(self._input_indices)
        log_odds = self._arrange_log_odds(bin_indices, flip_odds)
        bits = signs.compute_information(log_odds).sum(axis=1)
        is_decoded = np.zeros(len(bin_indices), np.bool_)
        flags = np.zeros((len(bin_indices), self._input_count), np.bool_)

        def decode_rows(rows: IntArray, iterations: int) -> bool:
            if len(rows):
                seed = int(rng.integers(1 << 62))
                evidence, terms = self._find_likeliest_terms(
                    log_odds[rows], min_evidence, iterations, seed
                )
                is_decoded[rows] = evidence > min_evidence
                flags[np.ix_(rows, self._input_indices)] = terms
            return bool(is_decoded[rows].any())

        is_determined = bits > active_count + _CONFIG.determined_extra_bits
        iterations = min(_CONFIG.determined_iterations, max_iterations)
        decode_rows(np.flatnonzero(is_determined), iterations)
        # With fewer bits than inputs, only a low-degree term can be found. That search is slow,
        # so it runs on the other bins only if it succeeds on a pilot.
        log_odds[:, :active_count] += math.log(max(active_count / _CONFIG.prior_degree, 1))
        min_bits = math.log2(active_count + 1) + _CONFIG.min_extra_bits
        rows = np.flatnonzero(~is_determined & (bits > min_bits))
        jitter = rng.uniform(_CONFIG.min_priority_jitter, 1, len(rows))
        rows = rows[np.argsort(-bits[rows] * jitter)]
        if decode_rows(rows[: _CONFIG.pilot_bin_count], max_iterations):
            decode_rows(rows[_CONFIG.pilot_bin_count :], max_iterations)
        return np.flatnonzero(is_decoded), flags[is_decoded]

    def _arrange_log_odds(self, bin_indices: IntArray, flip_odds: FloatArray) -> FloatArray:
        """Return a row for each bin, with a column for each input and then one for each check."""
        input_odds = np.zeros((self._input_count, len(bin_indices)))
        np.add.at(input_odds, self._single_inputs, flip_odds[self._is_single])
        index_odds = _CONFIG.bin_index_log_odds * (
            1 - 2 * (bin_indices >> self._shifts[:, None] & 1)
        )
        parts = input_odds[self._input_indices], index_odds, flip_odds[~self._is_single]
        return np.ascontiguousarray(np.vstack(parts).T)

    def _find_likeliest_terms(
        self, log_odds: FloatArray, min_evidence: float, max_iterations: int, seed: int
    ) -> tuple[FloatArray, BoolArray]:
        """Return each row's evidence and term. A search stops once it exceeds `min_evidence`."""
        hard_decisions = log_odds < 0
        costs = np.abs(log_odds)
        max_evidence = self._check_count * math.log(2) - np.log1p(np.exp(-costs)).sum(axis=1)
        errors = decode_syndromes(
            self._columns, hard_decisions, costs, max_evidence - min_evidence, max_iterations, seed
        )
        terms = (hard_decisions ^ errors)[:, : len(self._input_indices)]
        return max_evidence - (costs * errors).sum(axis=1), terms
