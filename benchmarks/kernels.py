"""Each kernel beside its baseline."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import fht_cpu
import numba
import numpy as np

import walshlearn as wl
from benchmarks.measure import (
    format_target_status,
    measure_min_time,
    print_header,
    print_row,
    time_call,
)
from walshlearn.bits import sampling
from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.matrix import allocate_words
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard

CIRCUITS = Path("../shared/circuits")
EXAMPLE = "examples/boiler.blif"
BLOCK_WORDS = 32


@contextmanager
def use_one_thread():
    thread_count = numba.config.NUMBA_NUM_THREADS
    numba.config.NUMBA_NUM_THREADS = 1
    yield
    numba.config.NUMBA_NUM_THREADS = thread_count


@numba.njit
def simulate_naively(gates, outputs, inputs, results):
    n = len(inputs)
    values = np.zeros((n + 1 + len(gates), BLOCK_WORDS), np.uint64)
    for start in range(0, inputs.shape[1], BLOCK_WORDS):
        for row in range(n):
            for word in range(BLOCK_WORDS):
                values[row + 1, word] = inputs[row, start + word]
        for gate in range(len(gates)):
            left_literal, right_literal = gates[gate]
            left = values[left_literal >> 1]
            right = values[right_literal >> 1]
            target = values[n + 1 + gate]
            for word in range(BLOCK_WORDS):
                left_word = left[word] ^ np.uint64(-(left_literal & 1))
                right_word = right[word] ^ np.uint64(-(right_literal & 1))
                target[word] = left_word & right_word
        for row, literal in enumerate(outputs):
            for word in range(BLOCK_WORDS):
                results[row, start + word] = values[literal >> 1, word] ^ np.uint64(-(literal & 1))


def print_speedup(description, baseline_seconds, seconds, min_speedup):
    speedup = baseline_seconds / seconds
    print_row(
        description,
        f"{1000 * baseline_seconds:.4g} ms",
        f"{1000 * seconds:.4g} ms",
        f"{speedup:.2f}",
        f"{min_speedup:.2g}: {format_target_status(speedup >= min_speedup)}",
    )


def measure_simulation(path):
    circuit = wl.read_circuit(path)
    inputs = sampling.sample_uniform(np.random.default_rng(0), circuit.n, 500_000 // 2048 * 2048)

    def run_baseline():
        results = allocate_words(len(circuit.outputs), inputs.row_count)
        simulate_naively(circuit.gates, circuit.outputs, inputs.words, results)
        return results

    assert np.array_equal(run_baseline(), circuit.simulate(inputs).words)
    with use_one_thread():
        one_thread_seconds = measure_min_time(lambda: circuit.simulate(inputs), 20)
    print_speedup(
        f"simulate {path.stem}, one core, against a plain Numba loop",
        measure_min_time(run_baseline),
        one_thread_seconds,
        2,
    )
    print_speedup(
        "the same on all cores, against one",
        one_thread_seconds,
        measure_min_time(lambda: circuit.simulate(inputs), 20),
        1.7,
    )


def measure_dense_transform(input_count):
    table = allocate_aligned(1 << input_count, np.float32)
    table.fill(0)
    seconds = measure_min_time(lambda: apply_walsh_hadamard(table), 30)
    baseline_seconds = measure_min_time(lambda: fht_cpu.fht(table), 30)
    print_speedup(
        f"transform 2^{input_count} float32 values, against fht-cpu",
        baseline_seconds,
        seconds,
        1 / 1.5,
    )


def measure_prediction():
    oracle = wl.families.sparse_polynomial(100, 1000)
    model = wl.learn(oracle, progress=False)
    x = np.random.default_rng(0).random((10**6, 100)) < 0.5
    masks = model.spectrum.parities.get_incidence_matrix(np.arange(100)).T.astype(np.float32)
    weights = model.spectrum.coefficients.astype(np.float32)

    def predict_with_numpy():
        sums = []
        for rows in np.array_split(x, 500):
            parities = (rows.astype(np.float32) @ masks).astype(np.int8) & 1
            sums.append(weights.sum() - 2 * (parities.astype(np.float32) @ weights))
        return np.concatenate(sums)

    assert np.allclose(predict_with_numpy(), model.predict(x), atol=1e-3)
    seconds = measure_min_time(lambda: model.predict(x))
    description = f"predict {len(weights):,} terms on 1M rows, against float32 products in NumPy"
    print_speedup(description, measure_min_time(predict_with_numpy, 2), seconds, 10)


def measure_startup():
    def time_python(*arguments):
        return measure_min_time(
            lambda: subprocess.run(
                [sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True
            )
        )

    print_speedup(
        "walshlearn --help, against import numpy",
        time_python("-c", "import numpy"),
        time_python("-m", "walshlearn", "--help"),
        0.5,
    )


def measure_small_job():
    """Time two runs of a small job. The first starts with an empty Numba cache."""
    with TemporaryDirectory() as directory:
        command = [
            sys.executable,
            "-m",
            "walshlearn",
            "learn",
            EXAMPLE,
            "-o",
            f"{directory}/m.json",
        ]
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": directory}, "capture_output": True}
        for description, max_seconds in (("first run", 30), ("second run", 2)):
            seconds = time_call(subprocess.run, command, check=True, **options)[1]
            target = f"{max_seconds} s: {format_target_status(seconds <= max_seconds)}"
            print_row(
                f"walshlearn learn {EXAMPLE}, {description}", "", f"{seconds:.2g} s", "", target
            )


def main():
    print(f"{os.cpu_count()} cores\n")
    print_header("work", "baseline", "walshlearn", "times faster", "target")
    for name in ("controllers/i2c.aig", "controllers/mem_ctrl.aig", "datapath/c6288.bench"):
        if (CIRCUITS / name).exists():
            measure_simulation(CIRCUITS / name)
        else:
            print_row(f"simulate {name}", "", "", "", f"skipped: {CIRCUITS} is missing")
    measure_prediction()
    measure_dense_transform(20)
    measure_dense_transform(24)
    measure_startup()
    measure_small_job()
