"""The kernels against plain NumPy, around the boundaries of words and tiles."""

import multiprocessing

import numba
import numpy as np
import pytest
from scipy.linalg import hadamard

from walshlearn.bits import runtime, sampling, simulation
from walshlearn.bits.allocation import allocate_aligned, allocate_zeros
from walshlearn.bits.matrix import BitMatrix, pack_inputs
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import map_in_threads
from walshlearn.bits.screening import CorrelationScreen
from walshlearn.bits.simulation import AigSimulator
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard
from walshlearn.utils.errors import InputError

SHAPES = [(0, 3), (1, 0), (1, 1), (63, 65), (64, 64), (65, 63), (511, 5), (513, 130), (40_000, 70)]


def sample_bools(*shape, seed=0):
    return np.random.default_rng(seed).random(shape) < 0.5


def sample_parities(input_count, term_count):
    flags = sample_bools(term_count, input_count, seed=1)
    return Parities.from_flags(input_count, np.arange(input_count), flags), flags


def compute_signs(x, flags):
    return 1 - 2 * (x.astype(float) @ flags.T % 2)


@pytest.mark.parametrize(("row_count", "input_count"), SHAPES)
@pytest.mark.parametrize("order", "CF")
def test_packing_follows_the_stated_layout(row_count, input_count, order):
    x = np.asarray(sample_bools(row_count, input_count), order=order)
    bits = BitMatrix.from_array(x)
    row_indices = np.arange(row_count, dtype=np.uint64)
    assert np.array_equal(bits.words[:, row_indices // 64] >> row_indices % 64 & 1, x.T)
    assert np.bitwise_count(bits.words).sum() == x.sum()
    assert np.array_equal(bits.to_array(), x)


def test_slices_and_concatenation_work_at_any_offset():
    rng = np.random.default_rng(0)
    x = sample_bools(1100, 3)
    for _ in range(200):
        boundaries = [
            0,
            *sorted(rng.choice([1, 63, 64, 65, 512, *rng.integers(1100, size=4)], 3)),
            1100,
        ]
        slices = [
            BitMatrix.from_array(x).slice_rows(int(boundaries[k]), int(boundaries[k + 1]))
            for k in range(4)
        ]
        assert np.array_equal(slices[1].to_array(), x[boundaries[1] : boundaries[2]])
        assert np.array_equal(
            BitMatrix.concatenate_rows(slices).words, BitMatrix.from_array(x).words
        )


@pytest.mark.parametrize(
    ("x", "message"), [([0, 1], "shape"), ([[0, 1, 1]], "shape"), ([[1, -1]], r"x\[0, 1\] is -1")]
)
def test_invalid_inputs_are_rejected(x, message):
    with pytest.raises(InputError, match=message):
        pack_inputs(x, 2)


@pytest.mark.parametrize(("row_count", "input_count"), SHAPES)
@pytest.mark.parametrize("term_count", [0, 1, 300])
def test_parity_sums_match_matrix_products(row_count, input_count, term_count):
    rng = np.random.default_rng(2)
    x = sample_bools(row_count, input_count)
    parities, flags = sample_parities(input_count, term_count)
    weights = rng.normal(size=term_count)
    values = rng.normal(size=row_count)
    matrix = compute_signs(x, flags)
    inputs = BitMatrix.from_array(x)
    assert np.array_equal(parities.compute_bits(inputs).to_array(), matrix < 0)
    assert np.allclose(parities.evaluate_sum(weights, inputs), matrix @ weights)
    assert np.allclose(parities.compute_correlations(values, inputs), values @ matrix)


def test_parities_preserve_their_terms():
    terms = [(), (0,), (63, 64, 65), (1, 129)]
    parities = Parities.from_terms(130, terms)
    assert list(parities.iter_terms()) == terms
    assert list(parities.toggle_inputs(np.array([5, 0, 64, 2])).iter_terms()) == [
        (5,),
        (),
        (63, 65),
        (1, 2, 129),
    ]
    assert list((parities + parities).exclude_terms(parities[:2]).iter_terms()) == terms[2:]
    assert parities.xor_labels(np.arange(130)).tolist() == [0, 0, 63 ^ 64 ^ 65, 1 ^ 129]


@pytest.mark.parametrize("row_count", [1, 65, 4097, 70_000])
def test_screening_is_exact_on_quantized_values(row_count):
    x = sample_bools(row_count, 70)
    (parents, flags) = sample_parities(70, 40)
    values = np.random.default_rng(3).integers(-31, 32, row_count) / 8
    values[0] = 31 / 8
    input_indices = np.array([0, 63, 64, 69])
    expected = (compute_signs(x, flags) * values[:, None]).T @ (1 - 2.0 * x[:, input_indices])
    assert np.allclose(
        CorrelationScreen(values, BitMatrix.from_array(x)).correlate_neighbors(
            parents, input_indices
        ),
        expected,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("levels", [*range(13), 17, 18, 19, 20])
def test_transform_matches_hadamard_matrices(dtype, levels):
    table = np.random.default_rng(levels).integers(-3, 4, (2, 2**levels)).astype(dtype)
    high, low = (hadamard(2**k).astype(float) for k in (levels // 2, levels - levels // 2))
    expected = high @ table.reshape(2, len(high), len(low)) @ low
    assert np.array_equal(apply_walsh_hadamard(table), expected.reshape(2, -1))


@pytest.mark.parametrize(("row_count", "input_count"), SHAPES)
def test_simulation_matches_gate_by_gate_evaluation(row_count, input_count):
    rng = np.random.default_rng(4)
    x = sample_bools(row_count, input_count)
    gates = np.array([rng.integers(2 * (input_count + 1 + g), size=2) for g in range(400)])
    outputs = rng.integers(2 * (input_count + 401), size=60)
    values = [np.zeros(row_count, bool), *x.T]

    def evaluate_literal(literal):
        return values[literal // 2] ^ bool(literal % 2)

    for left, right in gates:
        values.append(evaluate_literal(left) & evaluate_literal(right))
    expected = np.array([evaluate_literal(literal) for literal in outputs]).T
    assert np.array_equal(
        AigSimulator(input_count, gates, outputs)(BitMatrix.from_array(x)).to_array(), expected
    )


def test_enumeration_lists_every_input():
    assert np.array_equal(
        sampling.enumerate_inputs(9, 512).to_array() @ 2 ** np.arange(9), np.arange(512)
    )


def test_skewed_inputs_mix_five_densities_equally():
    row_count = 5000
    levels = np.array([1, 4, 8, 12, 15]) / 16
    density = (
        sampling.sample_skewed(np.random.default_rng(0), 4000, row_count).to_array().mean(axis=1)
    )
    distance = np.abs(density[:, None] - levels)
    assert distance.min(axis=1).max() < 6 * np.sqrt(0.25 / 4000)
    frequencies = np.bincount(distance.argmin(axis=1)) / row_count
    assert np.abs(frequencies - 0.2).max() < 5 * np.sqrt(0.16 / row_count)


def compute_large_correlation():
    values = np.random.default_rng(0).normal(size=200_000)
    return sample_parities(30, 500)[0].compute_correlations(
        values, BitMatrix.from_array(sample_bools(200_000, 30))
    )


def test_sums_are_the_same_on_any_number_of_threads(monkeypatch):
    expected = compute_large_correlation()
    for threads in (1, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        assert np.array_equal(compute_large_correlation(), expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kernels_run_in_a_forked_child():
    expected = compute_large_correlation()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(compute_large_correlation).get(60), expected)


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda item: 1 / (item - 7), range(20))


@pytest.mark.parametrize("row_count", [0, 1, 63, 64, 65, 513])
def test_select_rows_matches_array_indexing(row_count):
    rng = np.random.default_rng(row_count)
    x = rng.random((130, 5)) < 0.5
    row_indices = rng.integers(130, size=row_count)
    assert np.array_equal(
        BitMatrix.from_array(x).select_rows(row_indices).words,
        BitMatrix.from_array(x[row_indices]).words,
    )


def test_a_dense_sum_equals_its_evaluation_in_small_batches():
    rng = np.random.default_rng(0)
    support = rng.permutation(70)[:13]
    parities = Parities.from_codes(70, support, rng.integers(2**13, size=20_000))
    weights = rng.integers(-99, 99, len(parities)).astype(float)
    inputs = BitMatrix.from_array(rng.random((40_000, 70)) < 0.5)
    expected = parities.evaluate_sum(weights, inputs.slice_rows(0, 500))
    assert np.array_equal(parities.evaluate_sum(weights, inputs)[:500], expected)


def test_interpreted_and_compiled_calls_of_a_linear_kernel_agree():
    rng = np.random.default_rng(0)
    gates = rng.integers(2 * (9 + np.arange(200))[:, None], size=(200, 2))
    arguments = 8, gates, np.array([1, 5, 400, 417])
    run_kernel = runtime.compile_linear_kernel(simulation._allocate_slots.__wrapped__)
    first, *_, last = (run_kernel(*arguments) for _ in range(30))
    assert all(map(np.array_equal, first, last, strict=True))


@runtime.compile_kernel
def allocate_arrays(row_count):
    return allocate_zeros((row_count, 3), np.int32), allocate_aligned(row_count, np.bool_)


@pytest.mark.parametrize("allocate", [allocate_arrays, allocate_arrays.py_func])
def test_allocated_arrays_are_aligned_and_contiguous(allocate):
    zeros, flags = allocate(5)
    np.testing.assert_array_equal(zeros, np.zeros((5, 3), np.int32), strict=True)
    assert (zeros.strides, flags.shape, flags.dtype) == ((12, 4), (5,), np.bool_)
    assert zeros.ctypes.data % 64 == flags.ctypes.data % 64 == 0
    with pytest.raises(MemoryError):
        allocate(2**58)
