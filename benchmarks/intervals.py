"""Coverage and width of the 95% intervals of `explain`, against indices from whole truth tables."""

from itertools import combinations

import numpy as np
from scipy.special import bernoulli, comb

import walshlearn as wl
from benchmarks.measure import format_target_status, print_header, print_row
from walshlearn.attribution.indices import format_index_type

INPUT_COUNT = 16
RUNS = ((200, 10, 2), (500, 4, 2), (2048, 2, 1))
"""The budget, the number of seeds and the order. Each seed has its own random function."""
EFFICIENT_RUNS = ((200, 10, 2), (500, 4, 2))
"""For k-SII, FSII and STII, which equal the Shapley value at order 1."""
MIN_COVERAGE = 0.92
ROUNDING_ERROR = 1e-9
NOISE_DEVIATIONS = {"noisy": 0.5}
INPUTS = (np.arange(2**INPUT_COUNT)[:, None] >> np.arange(INPUT_COUNT) & 1).astype(bool)


def sample_linear(rng):
    return INPUTS @ rng.normal(size=INPUT_COUNT)


def sample_rule(rng, literal_count):
    columns = rng.permutation(INPUT_COUNT)[:literal_count]
    return (INPUTS[:, columns] == np.arange(literal_count) % 2).all(axis=1)


def sample_vote(rng):
    weights = np.abs(rng.normal(size=INPUT_COUNT))
    return 1.0 * (INPUTS @ weights > weights.sum() / 2)


def sample_tree(rng, depth):
    nodes = np.ones(len(INPUTS), np.int64)
    split_columns = rng.integers(INPUT_COUNT, size=2**depth)
    for _ in range(depth):
        nodes = 2 * nodes + INPUTS[np.arange(len(INPUTS)), split_columns[nodes]]
    return rng.normal(size=2**depth)[nodes - 2**depth]


def sample_polynomial(rng):
    terms = (rng.permutation(INPUT_COUNT)[: rng.integers(1, 6)] for _ in range(12))
    return sum(rng.normal() * INPUTS[:, term].all(axis=1) for term in terms)


TABLE_GENERATORS = {
    "rule of 5": lambda rng: sample_linear(rng) + 5 * sample_rule(rng, 5),
    "rule of 8": lambda rng: sample_linear(rng) + 5 * sample_rule(rng, 8),
    "rule of 11": lambda rng: sample_linear(rng) + 5 * sample_rule(rng, 11),
    "vote": sample_vote,
    "tree": lambda rng: sample_tree(rng, 6),
    "forest": lambda rng: sum(sample_tree(rng, 4) for _ in range(10)),
    "saturating": lambda rng: np.tanh(sample_linear(rng)) + np.tanh(sample_linear(rng)),
    "polynomial": sample_polynomial,
    "noisy": sample_polynomial,
}


def compute_exact_indices(table, index, size):
    """Return the index of every set of `size` inputs, as a weighted sum of discrete derivatives."""
    input_count = len(table).bit_length() - 1
    other_count = input_count - size
    weights = np.full(2**other_count, 2.0**-other_count)
    if index == "shapley":
        coalition_sizes = np.bitwise_count(np.arange(2**other_count)).astype(np.int64)
        weights = 1 / ((other_count + 1) * comb(other_count, coalition_sizes))
    indices = {}
    for term in combinations(range(input_count), size):
        derivative = table.reshape([2] * input_count)
        for column in term:
            derivative = np.diff(derivative, axis=input_count - 1 - column)
        indices[term] = float(derivative.ravel() @ weights)
    return indices


def compute_mobius_weights(index, order, size, superset_sizes):
    """Return the weights of the Moebius coefficients of supersets in the index of a set."""
    extra_counts = superset_sizes - size
    if index == "k-SII":
        return sum(
            number * comb(extra_counts, step) / np.maximum(extra_counts - step + 1, 1)
            for step, number in enumerate(bernoulli(order - size))
        )
    if index == "STII":
        return 1 / comb(superset_sizes, order) if size == order else 1.0 * (extra_counts == 0)
    scale = (-1) ** (order - size) * size / (order + size) * comb(order, size)
    tail = comb(superset_sizes - 1, order) / np.maximum(
        comb(superset_sizes + order - 1, order + size), 1
    )
    return np.where(extra_counts == 0, 1, scale * tail)


def compute_efficient_indices(table, index, order, size):
    """Return k-SII, FSII or STII for every set of `size` inputs, from the Moebius transform."""
    input_count = len(table).bit_length() - 1
    mobius = table.reshape([2] * input_count)
    for axis in range(input_count):
        mobius = np.diff(mobius, axis=axis, prepend=0)
    extra_counts = np.bitwise_count(np.arange(2 ** (input_count - size))).astype(np.int64)
    weights = compute_mobius_weights(index, order, size, np.arange(size, input_count + 1))
    indices = {}
    for term in combinations(range(input_count), size):
        supersets = tuple(1 if column in term else slice(None) for column in range(input_count))
        indices[term] = float(mobius[supersets[::-1]].ravel() @ weights[extra_counts])
    return indices


def create_oracle(table, noise_deviation, rng):
    powers = 2 ** np.arange(len(table).bit_length() - 1)
    return lambda x: table[x @ powers] + noise_deviation * rng.normal(size=len(x))


def measure_intervals(kind, index, budget, seeds, order=2):
    """Return, for each set size, the coverage and the median width over the RMS error."""
    samples = [[] for _ in range(order)]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        table = TABLE_GENERATORS[kind](rng)
        oracle = create_oracle(table, NOISE_DEVIATIONS.get(kind, 0), rng)
        values = wl.explain(oracle, INPUT_COUNT, index=index, order=order, budget=budget, seed=seed)
        for size, sample in enumerate(samples, 1):
            if index in ("shapley", "banzhaf"):
                expected = compute_exact_indices(table, index, size)
            else:
                expected = compute_efficient_indices(table, index, order, size)
            for term, exact in expected.items():
                sample.append(
                    (
                        abs(values[term] - exact),
                        1.96 * values.standard_errors[term] + ROUNDING_ERROR,
                    )
                )
    return [
        (np.mean(errors <= radii), 2 * np.median(radii) / np.sqrt(np.mean(errors**2)))
        for errors, radii in map(np.transpose, samples)
    ]


def format_width(relative_width):
    return f"{relative_width:.1f}" if relative_width < 100 else "over 100"


def print_table(kinds, indices, runs):
    columns = (
        f"{budget:,}: {sets}" for budget, _, order in runs for sets in ("inputs", "pairs")[:order]
    )
    print_header("box", "index", *columns, f"at least {MIN_COVERAGE:.0%}")
    for kind in kinds:
        for index in indices:
            results = [
                result
                for budget, seed_count, order in runs
                for result in measure_intervals(kind, index, budget, range(seed_count), order)
            ]
            cells = (f"{coverage:.0%} ({format_width(width)})" for coverage, width in results)
            status = format_target_status(min(results)[0] >= MIN_COVERAGE)
            print_row(kind, format_index_type(index), *cells, status)


def main(only=()):
    print_table(only or TABLE_GENERATORS, ("shapley", "banzhaf"), RUNS)
    print()
    print_table(only or TABLE_GENERATORS, ("k-SII", "FSII", "STII"), EFFICIENT_RUNS)
