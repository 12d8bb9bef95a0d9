"""`fit` with `max_gates=5000` against LightGBM with no size limit, on 6,400 examples.

Each task's columns are shuffled, so no learner sees which inputs form a word. LightGBM takes the
better of two leaf counts, and its rounds, from a fifth of the examples, and is then fitted to all.
"""

from functools import partial
from pathlib import Path
from time import process_time

import lightgbm
import numpy as np
from sklearn.datasets import load_digits

import walshlearn as wl
from benchmarks.measure import print_header, print_result, print_row
from walshlearn.logic.recovery.manager import select_outputs

CIRCUITS = Path("../shared/circuits/controllers")
EXAMPLE_COUNT = 6400
TEST_COUNT = 20_000
MAX_GATES = 5000
LEAF_COUNTS = (15, 63)
MAX_ROUNDS = 1000
TIE_TOLERANCE = 0.002


def sample_function(n, evaluate, rng):
    """Return uniform examples and tests, as (x, y, test x, test y)."""
    x = rng.random((EXAMPLE_COUNT + TEST_COUNT, n)) < 0.5
    y = np.asarray(evaluate(x)).astype(bool)
    return x[:EXAMPLE_COUNT], y[:EXAMPLE_COUNT], x[EXAMPLE_COUNT:], y[EXAMPLE_COUNT:]


def sample_arithmetic(width, evaluate, rng):
    def evaluate_words(x):
        powers = 1 << np.arange(width, dtype=object)
        return evaluate(x[:, :width] @ powers, x[:, width:] @ powers) & 1

    return sample_function(2 * width, evaluate_words, rng)


def sample_symmetric(n, counted, rng):
    """A random function of the number of ones among the first `counted` inputs."""
    table = rng.random(counted + 1) < 0.5
    return sample_function(n, lambda x: table[x[:, :counted].sum(axis=1)], rng)


def sample_cone(file_name, rng):
    """The output with the largest cone, among those that are 1 on 15% to 85% of inputs."""
    circuit = wl.read_circuit(CIRCUITS / file_name)
    shares = circuit(rng.random((2000, circuit.n)) < 0.5).mean(axis=0)
    cones = [select_outputs(circuit, [k]) for k in np.flatnonzero(abs(shares - 0.5) < 0.35)]
    cone = max(
        (each for each in cones if len(each.simulate.support) <= 200),
        key=lambda each: len(each.gates),
    )

    def evaluate(x):
        padded = np.zeros((len(x), cone.n), bool)
        padded[:, cone.simulate.support] = x
        return cone(padded)[:, 0]

    return sample_function(len(cone.simulate.support), evaluate, rng)


def sample_digits(positives, rng):
    """Images with a random threshold for each pixel. No test is made from a training image."""
    images, digits = load_digits(return_X_y=True)
    parts = np.split(rng.permutation(len(digits)), [len(digits) * 2 // 3])
    result = []
    for part, count in zip(parts, (EXAMPLE_COUNT, TEST_COUNT), strict=True):
        rows = rng.choice(part, count)
        result += images[rows] > rng.uniform(2, 14, (count, 64)), np.isin(digits[rows], positives)
    return result


TASKS = {
    "add5_bit4": partial(sample_arithmetic, 5, lambda a, b: a + b >> 4),
    "add16_bit15": partial(sample_arithmetic, 16, lambda a, b: a + b >> 15),
    "add64_carry": partial(sample_arithmetic, 64, lambda a, b: a + b >> 64),
    "less100": partial(sample_arithmetic, 100, lambda a, b: a - b >> 100),
    "mul6_bit5": partial(sample_arithmetic, 6, lambda a, b: a * b >> 5),
    "mul8_bit3": partial(sample_arithmetic, 8, lambda a, b: a * b >> 3),
    "mul8_bit13": partial(sample_arithmetic, 8, lambda a, b: a * b >> 13),
    "mul16_bit30": partial(sample_arithmetic, 16, lambda a, b: a * b >> 30),
    "div8_bit0": partial(sample_arithmetic, 8, lambda a, b: a // (b + 1)),
    "c432": partial(sample_cone, "c432.bench"),
    "c880": partial(sample_cone, "c880.bench"),
    "rot": partial(sample_cone, "rot.blif"),
    "priority": partial(sample_cone, "priority.aig"),
    "s5378": partial(sample_cone, "s5378.bench"),
    "s15850": partial(sample_cone, "s15850.1.bench"),
    "symmetric16": partial(sample_symmetric, 16, 16),
    "symmetric12of40": partial(sample_symmetric, 40, 12),
    "symmetric100": partial(sample_symmetric, 100, 100),
    "majority151": partial(sample_function, 151, lambda x: x.sum(axis=1) > 75),
    "parity30of64": partial(sample_function, 64, lambda x: x[:, :30].sum(axis=1) % 2),
    "digits_odd": partial(sample_digits, (1, 3, 5, 7, 9)),
    "digits_low": partial(sample_digits, (0, 1, 2, 3, 4)),
    "digits_8": partial(sample_digits, (8,)),
    "digits_round": partial(sample_digits, (0, 6, 9)),
}


def train_lightgbm(x, y):
    """Return the tuned model's prediction function."""
    split = len(x) * 4 // 5
    runs = []
    for leaf_count in LEAF_COUNTS:
        settings = {"objective": "binary", "num_leaves": leaf_count, "verbose": -1}
        booster = lightgbm.train(
            settings,
            lightgbm.Dataset(x[:split], y[:split]),
            MAX_ROUNDS,
            [lightgbm.Dataset(x[split:], y[split:])],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )
        loss = booster.best_score["valid_0"]["binary_logloss"]
        runs.append((loss, leaf_count, booster.best_iteration, settings))
    *_, round_count, settings = min(runs)
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), round_count)
    return lambda rows: booster.predict(rows) > 0.5


def main(only=(), shuffle=None):
    print_header("task", "inputs", "form", "gates", "accuracy", "LightGBM", "CPU s", "LightGBM s")
    differences = []
    gate_counts = []
    for name, sample_task in TASKS.items():
        if only and name not in only:
            continue
        rng = np.random.default_rng(shuffle or 0)
        x, y, test_x, test_y = sample_task(rng)
        order = rng.permutation(x.shape[1])
        x = x[:, order]
        test_x = test_x[:, order]
        start_time = process_time()
        model = wl.fit(x, y, max_gates=MAX_GATES)
        middle_time = process_time()
        predict_peer = train_lightgbm(x.astype(np.float32), y)
        seconds = middle_time - start_time, process_time() - middle_time
        netlist = model.netlist()
        accuracies = [
            np.mean(predicted == test_y)
            for predicted in (netlist(test_x)[:, 0], predict_peer(test_x.astype(np.float32)))
        ]
        differences.append(accuracies[0] - accuracies[1])
        gate_counts.append(len(netlist.gates))
        print_row(
            name,
            x.shape[1],
            getattr(model.outputs[0].predictor, "form", "spectrum"),
            gate_counts[-1],
            *(f"{each:.2%}" for each in accuracies),
            *(f"{each:.1f}" for each in seconds),
        )
    print()
    print_header("measure", "result", "target")
    for description, tolerance in (
        ("at least as accurate", 0),
        ("within 0.2 points", TIE_TOLERANCE),
    ):
        count = sum(difference >= -tolerance for difference in differences)
        result = f"{count} of {len(differences)}"
        print_result(description, result, "four fifths", count >= 0.8 * len(differences))
    print_result("most gates", max(gate_counts), MAX_GATES, max(gate_counts) <= MAX_GATES)
