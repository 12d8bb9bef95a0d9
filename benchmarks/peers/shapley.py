"""The squared distance from the true Shapley values, over their squared norm."""

from time import process_time

import numpy as np
from lightgbm import LGBMRegressor
from shapiq import approximator

import walshlearn as wl
from benchmarks.measure import print_header, print_row
from benchmarks.real_models import load_real_model

ROWS = ("protein", "cancer", "digits", "saturating")
_SEED_COUNT = 15
_PEER_SEED_COUNT = 5
_QUERIES_PER_EXTRA_TERM = 10
_PERMUTATION_COUNT = 20_000
_PERMUTATIONS_PER_BATCH = 200


def create_proxy_model(seed):
    return LGBMRegressor(verbose=-1, n_jobs=1, random_state=seed)


PEERS = {
    "KernelSHAP": lambda n, budget, seed: approximator.KernelSHAP(
        n, pairing_trick=True, random_state=seed
    ),
    "LeverageSHAP": lambda n, budget, seed: approximator.LeverageSHAP(n, random_state=seed),
    # Paired sampling cancels the terms of order 2, so all additional terms are of order 3.
    "PolySHAP": lambda n, budget, seed: approximator.PolySHAP(
        n,
        max_order=3,
        max_terms=n + 1 + budget // _QUERIES_PER_EXTRA_TERM,
        sizes_to_exclude={2},
        pairing_trick=True,
        random_state=seed,
    ),
    "OddSHAP": lambda n, budget, seed: approximator.OddSHAP(n, random_state=seed),
    "RegressionMSR": lambda n, budget, seed: approximator.RegressionMSR(
        n, index="SV", proxy_model=create_proxy_model(seed), random_state=seed
    ),
    "ProxySHAP": lambda n, budget, seed: approximator.ProxySHAP(
        n, max_order=1, index="SV", proxy_model=create_proxy_model(seed), random_state=seed
    ),
}


def compute_exact_values(oracle):
    """Return Shapley values: exact for a table, and otherwise by antithetic permutations."""
    n = oracle.n
    rng = np.random.default_rng(0)
    if isinstance(oracle, wl.Table):
        values = wl.analysis.shapley(wl.find_spectrum(oracle, theta=1e-9))
        return np.array([values[(index,)] for index in range(n)])
    total = np.zeros(n)
    for _ in range(_PERMUTATION_COUNT // _PERMUTATIONS_PER_BATCH):
        ranks = np.argsort(rng.random((_PERMUTATIONS_PER_BATCH // 2, n)), axis=1)
        ranks = np.vstack([ranks, n - 1 - ranks])
        outputs = oracle((ranks[:, None] < np.arange(n + 1)[:, None]).reshape(-1, n))
        total += np.take_along_axis(np.diff(outputs.reshape(len(ranks), -1)), ranks, 1).sum(axis=0)
    return total / _PERMUTATION_COUNT


def create_peer_estimator(create_approximator):
    return lambda oracle, n, budget, seed: create_approximator(n, budget, seed).approximate(
        budget, oracle
    )


def estimate_with_walshlearn(oracle, n, budget, seed):
    return wl.explain(oracle, n, budget=budget, seed=seed)


def measure_estimator(estimator, oracle, budget, expected, seed_count):
    """Return the median relative squared error, and the median CPU seconds outside `oracle`."""
    oracle_seconds = 0.0

    def evaluate(x):
        nonlocal oracle_seconds
        start_time = process_time()
        outputs = oracle(np.asarray(x, bool))
        oracle_seconds += process_time() - start_time
        return outputs

    results = []
    for seed in range(seed_count):
        start_time = process_time() - oracle_seconds
        values = estimator(evaluate, oracle.n, budget, seed)
        seconds = process_time() - oracle_seconds - start_time
        estimates = np.array([values[(index,)] for index in range(oracle.n)])
        results.append((np.sum((estimates - expected) ** 2) / np.sum(expected**2), seconds))
    return np.median(results, axis=0)


def main(only=()):
    print_header(
        "workload", "queries", *PEERS, "walshlearn", "error over the best", "time over its"
    )
    for name in only or ROWS:
        oracle = load_real_model(name)
        expected = compute_exact_values(oracle)
        for budget in (500, 2000):
            results = [
                measure_estimator(
                    create_peer_estimator(create_approximator),
                    oracle,
                    budget,
                    expected,
                    _PEER_SEED_COUNT,
                )
                for create_approximator in PEERS.values()
            ]
            own_result = measure_estimator(
                estimate_with_walshlearn, oracle, budget, expected, _SEED_COUNT
            )
            cells = (f"{error:.2g} ({seconds:.2f} s)" for error, seconds in (*results, own_result))
            ratios = own_result / min(results, key=lambda result: result[0])
            print_row(name, f"{budget:,}", *cells, *(f"{ratio:.2f}" for ratio in ratios))
