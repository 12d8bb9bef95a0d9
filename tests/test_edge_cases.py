"""Edge cases of oracles, through `learn`, `explain` and `fit`."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import walshlearn as wl
from tests.support import ROOT, enumerate_inputs, sample_inputs
from walshlearn import families

SPARSE = families.sparse_polynomial(40, 15)
X = sample_inputs(5000, 40)


def evaluate_smooth(x):
    return np.tanh(x[:, :12] @ np.linspace(1, 0.1, 12) - 3)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9), (1e-40, 0), (1e50, 0)]
)
@pytest.mark.parametrize(
    ("inner", "max_relative_error"),
    [(SPARSE, 1e-9), (evaluate_smooth, 0.01)],
    ids=["sparse", "smooth"],
)
def test_learning_is_invariant_to_output_scale(inner, max_relative_error, scale, offset):
    model = wl.learn(lambda x: inner(x) * scale + offset, 40, budget=2000)
    assert (
        np.mean(((model.predict(X) - offset) / scale - inner(X)) ** 2)
        < max_relative_error * inner(X).var()
    )


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_explain_and_fit_are_equivariant_to_output_scale(scale, offset):
    reference, scaled = (
        wl.explain(oracle, 14, order=2, budget=100)
        for oracle in (evaluate_smooth, lambda x: evaluate_smooth(x) * scale + offset)
    )
    assert {term: value / scale for term, value in scaled.items()} == pytest.approx(
        dict(reference), abs=0.01
    )
    model = wl.fit(X[:1000], evaluate_smooth(X[:1000]) * scale + offset)
    assert model.error.estimate < 0.01


@pytest.mark.parametrize(
    "oracle",
    [
        lambda x: np.full(len(x), 2.5),
        lambda x: x.all(axis=1),
        lambda x: 3.0 * x[:, :9].all(axis=1),
        lambda x: np.logical_xor.reduce(x[:, ::2] & x[:, 1::2], axis=1),
        lambda x: np.sin(x @ np.arange(40.0) ** 2),
        lambda x: np.sin(x @ np.arange(40.0) ** 2) > 0,
        lambda x: np.column_stack([SPARSE(x), x[:, 0] & x[:, 1], evaluate_smooth(x)]).tolist(),
    ],
    ids=["constant", "one input", "rare", "bent", "random", "random bits", "mixed list"],
)
def test_degenerate_functions_get_valid_error_bounds(oracle):
    model = wl.learn(oracle, 40, budget=4000)
    expected = np.array(oracle(X), float)
    squared_error = np.mean((model.predict(X) - expected) ** 2, axis=0)
    error = (
        squared_error
        if model.dtype == bool
        else squared_error / np.maximum(expected.var(axis=0), 1e-12)
    )
    # A real output's bound assumes that the tests saw its range, which a rare one may not show.
    assert np.max(error) <= model.error.upper + 1e-9 or not model.error.estimate
    assert np.isfinite(list(wl.explain(oracle, 40, budget=100, output=0).values())).all()


class Tensor:
    """Not an ndarray, but convertible through `__array__`."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def add_input_mutation(oracle):
    def evaluate_batch(x):
        outputs = oracle(x)
        x[:] = True
        return outputs

    return evaluate_batch


def add_buffer_reuse(oracle):
    buffer = np.empty(1 << 16, oracle(X[:1]).dtype)

    def evaluate_batch(x):
        buffer[: len(x)] = oracle(x)
        return buffer[: len(x)]

    return evaluate_batch


@pytest.mark.parametrize("inner", [SPARSE, families.dnf(40, [3] * 4)], ids=["real", "Boolean"])
@pytest.mark.parametrize(
    "wrap_oracle",
    [
        add_input_mutation,
        add_buffer_reuse,
        lambda f: lambda x: list(f(x)),
        lambda f: lambda x: Tensor(f(x)),
    ],
    ids=["mutated input", "reused buffer", "list", "tensor"],
)
def test_aliasing_and_return_types_do_not_change_the_result(inner, wrap_oracle, tmp_path):
    reference = wl.learn(inner, budget=1500)
    model = wl.learn(wrap_oracle(inner), 40, budget=1500, journal=tmp_path / "j")
    assert (dict(model.spectrum), model.queries) == (dict(reference.spectrum), reference.queries)
    assert np.array_equal(model.predict(X), reference.predict(X))
    assert wl.explain(wrap_oracle(inner), 40, budget=60) == wl.explain(inner, budget=60)


@pytest.mark.parametrize("n", [0, 1, 2])
@pytest.mark.parametrize("reduce_rows", [np.any, np.all, lambda x, axis: x.sum(axis) + 0.5])
@pytest.mark.parametrize("options", [{}, {"theta": 0.1}, {"budget": 1}, {"refine": False}])
def test_zero_to_two_inputs_are_learned(n, reduce_rows, options, tmp_path):
    wl.learn(lambda x: reduce_rows(x, axis=1), n, **options).save(tmp_path / "m.json")
    model = wl.load(tmp_path / "m.json")
    x = enumerate_inputs(n)
    assert model.exact == ("budget" not in options)
    assert not model.exact or np.allclose(model.predict(x), reduce_rows(x, axis=1))
    assert model.predict(x).shape == (2**n,)


@pytest.mark.parametrize(
    "inner", [evaluate_smooth, families.dnf(40, [4] * 6)], ids=["real", "Boolean"]
)
@pytest.mark.parametrize("call_count", [1, 2, 5, 11, 14, 17, 20])
def test_an_oracle_exception_leaves_a_partial_model(inner, call_count):
    countdown = iter(range(call_count))

    def fail_after_limit(x):
        if next(countdown, None) is None:
            raise OSError("disconnected")
        return inner(x)

    with pytest.raises(OSError, match="disconnected") as caught:
        wl.learn(fail_after_limit, 40, budget=3000, batch_size=100)
    assert not caught.value.model.finished
    assert caught.value.model.predict(X).shape == (len(X),)


def test_noise_detected_in_the_final_repeats_is_reported():
    rng = np.random.default_rng(0)
    model = wl.learn(lambda x: x[:, 0] + rng.normal(0, 0.1, len(x)), 1, budget=127)
    assert model.noise
    assert model.predict([[0], [1]]) == pytest.approx([0, 1], abs=0.1)


@pytest.mark.parametrize("options", [{}, {"theta": 0.01}])
def test_learning_terminates_when_the_budget_covers_all_allowed_inputs(options):
    fixed_inputs = [{index: 1} for index in range(3, 30)]
    model = wl.learn(lambda x: 3 * x.sum(axis=1), 30, budget=15, forbid=fixed_inputs, **options)
    assert model.predict(np.tri(4, 30, -1)) == pytest.approx([0, 3, 6, 9])


@pytest.mark.parametrize("budget", [1, 2, 3, 5])
def test_a_minimal_budget_gives_a_model(budget):
    model = wl.learn(lambda x: 3 * x.sum(axis=1), 130, budget=budget)
    assert (model.queries, model.error.upper) == (budget, np.inf)


def test_a_thread_may_outlive_the_main_one():
    script = """
import threading, walshlearn as wl
def learn_after_main_exits():
    threading.main_thread().join()
    print(len(wl.learn(circuit, budget=3000)))
circuit = wl.read_circuit('examples/boiler.blif')
wl.learn(circuit)
threading.Thread(target=learn_after_main_exits).start()
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True
    )
    assert process.stdout.strip().isdigit(), process.stderr


def learn_coefficients(seed):
    return dict(wl.learn(SPARSE, budget=2000, seed=seed).spectrum)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forked_workers_get_the_same_model():
    expected = [learn_coefficients(0), learn_coefficients(1)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(learn_coefficients, [0, 1])) == expected
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map(learn_coefficients, [0, 1]) == expected
