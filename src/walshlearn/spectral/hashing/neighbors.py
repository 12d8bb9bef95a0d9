"""Decodes heavy bins whose terms are near known ones, which takes few flips."""

import math

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.spectral.hashing.signs import compute_evidence
from walshlearn.spectral.hashing.subspace import SubspaceHash

_MAX_CANDIDATES = 1 << 16


def match_neighbors(
    parents: Parities,
    subspace_hash: SubspaceHash,
    bin_indices: IntArray,
    flip_flags: BoolArray,
    log_odds: FloatArray,
    min_evidence: float,
) -> tuple[IntArray, BoolArray]:
    """Test the terms that differ from one of `parents` in at most one input.

    Args:
        parents: The known terms, the most important first.
        subspace_hash: The round's hash.
        bin_indices: The bins to decode.
        flip_flags: At [f, i], whether flip f negated input i.
        log_odds: At [f, j], the log odds that bin j kept its sign under flip f.
        min_evidence: The log odds against a chance match that a term needs.

    Returns:
        The positions in `bin_indices` of the decoded bins, and the inputs of each one's term.
    """
    input_count = parents.n
    parents = parents[: _MAX_CANDIDATES // input_count + 1]
    # The last column stands for no input.
    input_bins = np.append(subspace_hash.hash_matrix & subspace_hash.bin_count - 1, 0)
    candidate_bins = subspace_hash.compute_bins_and_signs(parents)[0][:, None] ^ input_bins
    position_by_bin = np.full(subspace_hash.bin_count, -1, np.int32)
    position_by_bin[bin_indices] = np.arange(len(bin_indices))
    rows, toggled = np.nonzero(position_by_bin[candidate_bins] >= 0)
    positions = position_by_bin[candidate_bins[rows, toggled]]
    is_negated = parents.compute_bits(BitMatrix.from_array(flip_flags)).to_array()[:, rows]
    is_negated ^= np.pad(flip_flags, ((0, 0), (0, 1)))[:, toggled]
    evidence = compute_evidence(log_odds)[positions]
    evidence -= np.einsum("fc,fc->c", is_negated, log_odds[:, positions])
    evidence += math.log(subspace_hash.bin_count / candidate_bins.size)
    order = np.argsort(-evidence, kind="stable")[: np.count_nonzero(evidence > min_evidence)]
    best = order[np.unique(positions[order], return_index=True)[1]]
    flags = parents[rows[best]].get_incidence_matrix(np.arange(input_count))
    return positions[best].astype(np.int64), flags ^ (toggled[best, None] == np.arange(input_count))
