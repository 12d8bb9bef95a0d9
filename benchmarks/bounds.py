"""Empirical coverage of each stated bound, in 200 runs with a new function and seed each."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import walshlearn as wl
from benchmarks import level_workloads
from benchmarks.measure import format_target_status, print_header, print_row
from walshlearn import families
from walshlearn.bits import sampling

RUN_COUNT = 200
MIN_COVERED_RUNS = 183
INPUT_COUNT = 24
RELEVANT_INPUT_COUNT = 14
TEST_COUNT = 50_000
TRAINING_SETS = ((200, "queries"), (1000, "queries"), (5000, "queries"), (500, "rows"))
LEVEL_COUNTS = (2, 3, 4, 5, 6) * 2
LEVEL_BUDGETS = (200, 1000)
LEVEL_TEST_COUNT = 10_000
FLIP_PROBABILITY = 0.05
NOISE_DEVIATION = 0.3
ROUNDING_TOLERANCE = 1e-12


def create_smooth_function(seed):
    weights = np.random.default_rng(seed).normal(size=INPUT_COUNT) * 0.85 ** np.arange(INPUT_COUNT)
    return lambda x: np.tanh((1 - 2.0 * x) @ weights)


def create_step_function(literal_count, seed):
    """Return a linear or smooth function plus a step on a share 2**-literal_count of the inputs.

    The step is up or down, and log-uniform from 2 to 40 standard deviations high.
    """
    rng = np.random.default_rng([seed, 3])
    weights = rng.normal(size=INPUT_COUNT)
    base = create_smooth_function(seed) if seed % 4 == 0 else lambda x: x @ weights
    deviation = base(sampling.sample_uniform(rng, INPUT_COUNT, 1000).to_array()).std()
    height = rng.choice([-1, 1]) * deviation * np.exp(rng.uniform(np.log(2), np.log(40)))
    step = families.dnf(INPUT_COUNT, [literal_count], seed)
    return lambda x: base(x) + height * step(x)


def add_bit_flips(rng, y):
    return y ^ (rng.random(len(y)) < FLIP_PROBABILITY)


def add_gaussian_noise(rng, y):
    return y + rng.normal(0, NOISE_DEVIATION, len(y))


# A factory that takes a seed, and the noise model.
KINDS = {
    "Boolean": (partial(families.dnf, INPUT_COUNT, [4] * 12), None),
    "Boolean, noisy": (partial(families.dnf, INPUT_COUNT, [3] * 4), add_bit_flips),
    "rarely true": (partial(families.dnf, INPUT_COUNT, [8] * 3), None),
    "real": (create_smooth_function, None),
    "real, noisy": (create_smooth_function, add_gaussian_noise),
    **{
        f"real, step on 1/{2**literal_count}": (partial(create_step_function, literal_count), None)
        for literal_count in range(6, 10)
    },
}


LEVEL_KINDS = {
    "categorical rule": (partial(level_workloads.create_rule_function, LEVEL_COUNTS), None),
    "categorical tables, noisy": (
        partial(level_workloads.create_table_function, LEVEL_COUNTS, [1, 2, 2, 3]),
        add_gaussian_noise,
    ),
    "categorical run time": (partial(level_workloads.create_run_time_function, LEVEL_COUNTS), None),
    "categorical step": (partial(level_workloads.create_step_function, LEVEL_COUNTS), None),
}


def create_oracles(kind, seed):
    """Return the noiseless function, and the oracle that adds its noise."""
    create_function, add_noise = (KINDS | LEVEL_KINDS)[kind]
    rng = np.random.default_rng([seed, 1])
    noiseless = create_function(seed)
    return noiseless, (lambda x: add_noise(rng, noiseless(x))) if add_noise else noiseless


def compute_error(predicted, expected):
    """Return the error rate or, for a real output, the unexplained share of the variance."""
    squared_error = np.mean((predicted - expected.astype(float)) ** 2)
    return squared_error if expected.dtype == bool else squared_error / expected.var()


def measure_level_model(kind, budget, seed):
    """Return whether the bound of a categorical model holds, the bound, and the error."""
    noiseless, oracle = create_oracles(kind, seed)
    levels = level_workloads.list_levels(LEVEL_COUNTS)
    model = wl.learn(oracle, levels=levels, budget=budget, seed=seed, progress=False)
    shape = LEVEL_TEST_COUNT, len(LEVEL_COUNTS)
    x = np.random.default_rng([seed, 2]).integers(LEVEL_COUNTS, size=shape)
    error = compute_error(model.predict(x), noiseless(x))
    return error <= model.error.upper + ROUNDING_TOLERANCE, model.error.upper, error


def measure_model(kind, size, unit, seed):
    """Learn from `size` "queries", or fit to `size` "rows", according to `unit`.

    Returns:
        Whether the uniform bound holds, whether the skewed bound holds, the uniform bound, the
        uniform error, and the mean confidence minus the accuracy (NaN for a real output).
    """
    noiseless, oracle = create_oracles(kind, seed)
    rng = np.random.default_rng([seed, 2])
    if unit == "queries":
        model = wl.learn(oracle, INPUT_COUNT, budget=size, seed=seed, progress=False)
    else:
        x = sampling.sample_uniform(rng, INPUT_COUNT, size).to_array()
        model = wl.fit(x, oracle(x), seed=seed)
    errors = []
    for sample_inputs in (sampling.sample_skewed, sampling.sample_uniform):
        x = sample_inputs(rng, INPUT_COUNT, TEST_COUNT).to_array()
        expected = noiseless(x)
        errors.append(compute_error(model.predict(x), expected))
    skewed_error, uniform_error = errors
    overconfidence = np.nan
    if expected.dtype == bool:
        overconfidence = model.confidence(x).mean() - (1 - uniform_error)
    return (
        uniform_error <= model.error.upper + ROUNDING_TOLERANCE,
        skewed_error <= model.skewed_error.upper + ROUNDING_TOLERANCE,
        model.error.upper,
        uniform_error,
        overconfidence,
    )


def compute_exact_coefficients(values, is_noisy):
    """Return the Walsh-Hadamard transform of the oracle's mean, from the truth table `values`."""
    if values.dtype == bool:
        values = (1 - 2.0 * values) * (1 - 2 * FLIP_PROBABILITY if is_noisy else 1)
    for level in range(RELEVANT_INPUT_COUNT):
        low, high = values.reshape(-1, 2, 1 << level).transpose(1, 0, 2)
        values = np.stack([low + high, low - high], axis=1).ravel() / 2
    return values


def measure_spectrum(kind, budget, seed):
    """Return whether the guarantee of `find_spectrum` holds, and the theta that it certifies."""
    noiseless, oracle = create_oracles(kind, seed)
    columns = np.arange(INPUT_COUNT) % RELEVANT_INPUT_COUNT
    table = noiseless((np.arange(1 << RELEVANT_INPUT_COUNT)[:, None] >> columns) & 1 == 1)
    exact = compute_exact_coefficients(table, is_noisy=oracle is not noiseless)
    theta = 0.02 if kind == "rarely true" else 0.1
    options = {"theta": theta, "delta": 0.05, "budget": budget, "seed": seed, "progress": False}
    spectrum = wl.find_spectrum(lambda x: oracle(x[:, columns]), INPUT_COUNT, **options)
    codes = [sum(1 << index for index in term) for term in spectrum]
    certified_theta = spectrum.stats.theta or np.inf
    is_complete = set(np.flatnonzero(np.abs(exact) >= certified_theta)) <= set(codes)
    are_all_large = all(code < len(exact) and abs(exact[code]) >= theta / 2 for code in codes)
    return is_complete and (are_all_large or not spectrum.stats.guaranteed), certified_theta


def run_seeds(pool, function, *arguments):
    """Return the results of `function(*arguments, seed)`, with one column for each seed."""
    results = pool.map(partial(function, *arguments), range(RUN_COUNT), chunksize=5)
    return np.transpose(list(results))


def print_spectrum_table(pool, kinds):
    target = f"{MIN_COVERED_RUNS} of {RUN_COUNT}"
    print_header("function", "budget", "promise holds", "median theta", target)
    for kind in kinds:
        for budget in (2000, None):
            is_covered, thetas = run_seeds(pool, measure_spectrum, kind, budget)
            print_row(
                kind,
                f"{budget:,}" if budget else "none",
                int(is_covered.sum()),
                f"{np.median(thetas):.2g}",
                format_target_status(is_covered.sum() >= MIN_COVERED_RUNS),
            )


def print_model_table(pool, kinds):
    print_header(
        "function",
        "learned from",
        "error bound holds",
        "skewed bound holds",
        "median bound",
        "median error",
        "confidence less accuracy",
        f"{MIN_COVERED_RUNS} of {RUN_COUNT}",
    )
    for kind in kinds:
        for size, unit in TRAINING_SETS:
            results = run_seeds(pool, measure_model, kind, size, unit)
            uniform_count, skewed_count = results[:2].sum(axis=1).astype(int)
            bounds, errors, overconfidences = results[2:]
            print_row(
                kind,
                f"{size:,} {unit}",
                uniform_count,
                skewed_count if unit == "queries" else "",
                f"{np.median(bounds):.2g}",
                f"{np.median(errors):.2g}",
                "" if np.isnan(overconfidences[0]) else f"{overconfidences.mean():+.3f}",
                format_target_status(min(uniform_count, skewed_count) >= MIN_COVERED_RUNS),
            )


def print_level_table(pool, kinds):
    target = f"{MIN_COVERED_RUNS} of {RUN_COUNT}"
    print_header("function", "budget", "error bound holds", "median bound", "median error", target)
    for kind in kinds:
        for budget in LEVEL_BUDGETS:
            is_covered, bounds, errors = run_seeds(pool, measure_level_model, kind, budget)
            print_row(
                kind,
                f"{budget:,}",
                int(is_covered.sum()),
                f"{np.median(bounds):.2g}",
                f"{np.median(errors):.2g}",
                format_target_status(is_covered.sum() >= MIN_COVERED_RUNS),
            )


def main(only=()):
    kinds = [kind for kind in KINDS if not only or kind in only]
    with ProcessPoolExecutor() as pool:
        print_spectrum_table(pool, kinds)
        print()
        print_model_table(pool, kinds)
        print()
        print_level_table(pool, [kind for kind in LEVEL_KINDS if not only or kind in only])
