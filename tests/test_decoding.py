"""The parts of decoding, against brute force."""

from itertools import combinations, product

import numpy as np
import pytest

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.core.outputs import OutputBatch
from walshlearn.session.cache import QueryCache
from walshlearn.spectral.hashing import signs
from walshlearn.spectral.hashing.heavy_bins import HeavyBins
from walshlearn.spectral.hashing.measurements import FlipMeasurements
from walshlearn.spectral.hashing.subspace import SubspaceHash
from walshlearn.spectral.hashing.syndromes import decode_syndromes
from walshlearn.spectral.hashing.term_decoder import TermDecoder


@pytest.mark.parametrize("check_count", [24, 63, 64, 65, 130])
def test_the_minimum_cost_error_pattern_is_the_planted_one(check_count):
    rng = np.random.default_rng(check_count)
    matrix = np.hstack([rng.random((check_count, 40)) < 0.5, np.eye(check_count, dtype=bool)])
    planted = np.zeros((30, 40 + check_count), bool)
    for row, indices in zip(planted, combinations(range(0, 60, 3), 3), strict=False):
        row[list(indices)] = True
    word_count = -(-check_count // 64)
    columns = np.ascontiguousarray(BitMatrix.from_array(matrix).words[:, :word_count].T)
    # These unit vectors have the planted set's syndrome, without revealing its columns.
    hard_decisions = np.hstack([np.zeros((30, 40), bool), planted @ (1 * matrix.T) % 2 == 1])
    decoded = decode_syndromes(
        columns, hard_decisions, np.ones(planted.shape), np.full(30, 3.5), 500, 0
    )
    assert np.array_equal(decoded, planted)


def test_log_odds_are_the_posterior_of_a_folded_bin():
    values = np.array([1.0, -0.7, 0.45])
    residual_variance = 0.5
    subspace_size = 4
    measured = 0.3
    heavy_bins = HeavyBins(np.arange(3), values, residual_variance, 1 << 40, False, 1e-12)
    log_odds = signs.estimate_signs(
        heavy_bins,
        np.zeros((1, 3), int),
        np.full((1, 3), measured),
        np.array([subspace_size]),
        np.zeros((1, 3)),
    )
    patterns = np.array(list(product([1, -1], repeat=3)))
    likelihoods = np.exp(
        -((measured - patterns @ values) ** 2) * subspace_size / residual_variance / 2
    )
    expected = np.log(likelihoods @ (patterns == 1) / (likelihoods @ (patterns == -1)))
    assert log_odds[0] == pytest.approx(expected, abs=1e-5)


def test_sums_by_bin_match_a_loop_over_the_cells():
    rng = np.random.default_rng(0)
    measurements = FlipMeasurements(3)
    for size in (1, 8, 4):
        bases = signs.sample_subspace_bases(rng, 64, size, 5)
        measurements.add_batch(np.zeros((5, 3), bool), bases, rng.normal(size=(5, size)))
    expected = measurements.values[measurements.find_cells(np.arange(64))].sum(axis=0)
    assert measurements.sum_by_bin(measurements.values, 64) == pytest.approx(expected)


def create_measured_decoder(terms, weights, flip_count, known_terms=((),)):
    """Return a decoder of 30 inputs and 1,024 bins, in which inputs 0 and 1 hash alike."""
    rng = np.random.default_rng(0)
    hash_matrix = rng.integers(1024, size=30)
    hash_matrix[1] = hash_matrix[0]
    subspace_hash = SubspaceHash(hash_matrix, 1024)
    parities = Parities.from_terms(30, terms)
    indices = subspace_hash.compute_bins_and_signs(parities)[0]
    heavy_bins = HeavyBins.from_bins(np.bincount(indices, weights, 1024), 0.0, 1e-12, 100)
    decoder = TermDecoder(rng, subspace_hash, heavy_bins, Parities.from_terms(30, known_terms), 20)
    flags = rng.random((flip_count, 30)) < 0.5
    bases = signs.sample_subspace_bases(rng, 1024, 16, flip_count)
    flipped = weights * (1 - 2.0 * parities.compute_bits(BitMatrix.from_array(flags)).to_array())
    folded = signs.compute_folded_bins(indices, bases)
    bins = np.array([np.bincount(*pair, 16) for pair in zip(folded, flipped, strict=True)])
    decoder.add_measurements(flags, bases, bins)
    decoder.decode_pending(np.arange(30))
    return decoder


def get_decoded_weights(decoder):
    parities, weights = decoder.get_decoded_terms()
    return dict(zip(parities.iter_terms(), weights, strict=True))


@pytest.mark.parametrize("weight", [0.23, -0.5, 0.5], ids=["unequal", "canceling", "equal"])
def test_two_terms_of_one_bin_are_decoded_from_the_same_flips(weight):
    expected = {(0, 7): 0.5, (1, 7): weight, (3, 4, 9): 0.81, (12,): -0.37, (20, 21): 0.64}
    decoder = create_measured_decoder(list(expected), np.array(list(expected.values())), 70)
    decoder.split_collisions()
    decoder.decode_pending(np.arange(30))
    assert get_decoded_weights(decoder) == pytest.approx(expected)


def test_a_neighbor_of_a_known_term_needs_fewer_flips_than_its_degree():
    term = tuple(range(2, 17))
    assert not get_decoded_weights(create_measured_decoder([term], np.ones(1), 8))
    decoder = create_measured_decoder([term], np.ones(1), 8, known_terms=[term[1:]])
    assert get_decoded_weights(decoder) == pytest.approx({term: 1})


def test_the_cache_returns_each_inputs_output_and_queries_it_once():
    rng = np.random.default_rng(0)
    cache = QueryCache()
    queried_codes = []
    for _ in range(30):
        x = rng.random((rng.integers(1, 40), 8)) < 0.5
        misses, indices = cache.find_cache_misses(BitMatrix.from_array(x))
        codes = misses.to_array() @ 2 ** np.arange(8)
        queried_codes += codes.tolist()
        outputs = cache.merge_outputs(
            indices, OutputBatch.from_array(codes) if len(codes) else None
        )
        assert np.array_equal(outputs.to_array(), x @ 2 ** np.arange(8))
    assert len(queried_codes) == len(set(queried_codes))
