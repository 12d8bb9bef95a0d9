"""Runs in few batches, through `learn` and `Session`, and a loop of commands that are killed."""

from statistics import fmean
from time import perf_counter

import numpy as np

import walshlearn as wl
from benchmarks.circuits import CIRCUITS, shuffle_inputs
from benchmarks.measure import print_header, print_result
from tests.killed_commands import run_killed_loop
from tests.support import (
    SHARED,
    RecordingOracle,
    enumerate_inputs,
    sample_inputs,
    sample_mixed_inputs,
)

LANDSCAPE_SEED_COUNT = 20
TEST_COUNT = 100_000
MIN_MATCH_RATE = 0.9999
CIRCUIT_FILES = {"i2c": "i2c.aig", "router": "router.aig", "frg2": "frg2.blif"}


def run_learn(function, input_count, **options):
    """Return the model, the number of calls, and the longest time between two calls."""
    times = []

    def evaluate_timed(x):
        times.append(perf_counter())
        return function(x)

    oracle = RecordingOracle(evaluate_timed)
    model = wl.learn(oracle, input_count, **options)
    return model, len(oracle.batches), np.diff(times).max(initial=0)


def run_session(function, input_count, failure_rate=0.0, **options):
    """Return the model, the number of batches, and the longest time of `ask_inputs`."""
    session = wl.Session(input_count, **options)
    rng = np.random.default_rng(options["seed"])
    max_seconds = 0
    while True:
        start_time = perf_counter()
        x = session.ask_inputs()
        max_seconds = max(max_seconds, perf_counter() - start_time)
        if not len(x):
            return session.get_model(), session.get_status().batches, max_seconds
        has_failed = rng.random(len(x)) < failure_rate
        session.tell_outputs(x[~has_failed], function(x[~has_failed]))
        session.tell_outputs(x[has_failed], np.full(has_failed.sum(), np.nan))


def measure_landscape():
    table = wl.read_table(SHARED / "tables/poelwijk2019.csv", "fitness")
    x = enumerate_inputs(table.n)
    y = table(x)

    def measure_runs(run, **options):
        results = [
            run(table.__call__, table.n, budget=384, seed=seed, **options)
            for seed in range(LANDSCAPE_SEED_COUNT)
        ]
        errors = [np.mean((model.predict(x) - y) ** 2) / y.var() for model, _, _ in results]
        return fmean(errors), max(call_count for _, call_count, _ in results)

    baseline_error, baseline_calls = measure_runs(run_learn)
    for name, run in (("learn", run_learn), ("Session", run_session)):
        error, call_count = measure_runs(run, batch_size=96)
        print_result(
            f"Poelwijk, {name}, 384 queries in batches of 96",
            f"{call_count} batches, unexplained variance {error:.3f}; "
            f"without batch_size, {baseline_calls} calls and {baseline_error:.3f}",
            "4 batches, and 1.2 times that error",
            call_count == 4 and error <= 1.2 * baseline_error,
        )


def measure_circuit(name, seed, run, label, **options):
    circuit = shuffle_inputs(wl.read_circuit(CIRCUITS / "controllers" / CIRCUIT_FILES[name]), seed)
    model, batch_count, seconds = run(
        circuit.__call__, circuit.n, budget=100_000, batch_size=5000, seed=seed, **options
    )
    match_rates = [
        (model.predict(x) == circuit(x)).all(axis=1).mean()
        for x in (sample_inputs(TEST_COUNT, circuit.n), sample_mixed_inputs(TEST_COUNT, circuit.n))
    ]
    print_result(
        f"{name}, {label}, 100,000 queries in batches of 5,000",
        f"{batch_count} batches, right on {match_rates[0]:.3%} of uniform and {match_rates[1]:.3%} "
        f"of mixed inputs, at most {seconds:.1f} s to choose a batch",
        "40 batches, a match, and 5 s",
        batch_count <= 40 and min(match_rates) >= MIN_MATCH_RATE and seconds < 5,
    )


def measure_killed_commands(seed):
    counts = run_killed_loop(seed, budget=20 * 96, batch_size=96)
    print_result(
        "ask and tell, killed at random, with 5% failed rows and shuffled sheets",
        ", ".join(f"{count:,} {name}" for name, count in counts.items()),
        "none lost",
        counts["lost"] == counts["duplicated"] == counts["remeasured"] == 0,
    )


def main(only=(), shuffle=None):
    """The rows are `poelwijk`, `killed`, and each circuit as in `i2c` and `i2c-session`."""
    seed = shuffle or 0
    print_header("work", "result", "target")
    if not only or "poelwijk" in only:
        measure_landscape()
    for name in CIRCUIT_FILES:
        if not only or name in only:
            measure_circuit(name, seed, run_learn, "learn")
        if not only or f"{name}-session" in only:
            measure_circuit(name, seed, run_session, "Session, 5% failed", failure_rate=0.05)
    if not only or "killed" in only:
        measure_killed_commands(seed)
