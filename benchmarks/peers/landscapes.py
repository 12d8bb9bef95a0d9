"""`fit` on measured landscapes and synthetic run times, beside LightGBM and a Gaussian process.

The rows for `--only` are the landscapes' names, `run_times` and `all_rows`.
"""

import resource
import tempfile
from pathlib import Path

import numpy as np

import walshlearn as wl
from benchmarks.measure import (
    format_target_status,
    print_header,
    print_result,
    print_row,
    time_call,
)
from benchmarks.peers.level_peers import (
    LANDSCAPES,
    fit_gaussian_process,
    fit_lightgbm,
    read_landscape,
)

SEEDS = range(3)
RUN_TIME_SEEDS = range(6)
TEST_COUNT = 5000
MIN_R_SQUARED = {
    "soo": {500: 0.35, 2000: 0.46},
    "pard3": {500: 0.93, 2000: 0.955},
    "gb1": {500: 0.38, 2000: 0.64},
    "poelwijk": {500: 0, 2000: 0},
    "phillips": {500: 0, 1000: 0},
}
NUMERIC_OPTIONS = ([1, 2, 4, 8, 16], range(1, 10), [16, 64, 256], range(10, 210, 10))


def compute_r_squared(predicted, y):
    return 1 - np.mean((predicted - y) ** 2) / y.var()


def score_landscape(name, row_count, seed):
    """Return three values of R squared, the seconds of two fits, and the coverage."""
    codes, x, y = read_landscape(name)
    order = np.random.default_rng(seed).permutation(len(y))
    training = order[:row_count]
    test = order[row_count:][-TEST_COUNT:]
    model, seconds = time_call(wl.fit, x[training], y[training])
    predict_trees, peer_seconds = time_call(fit_lightgbm, codes[training], y[training])
    predictions = (
        fit_gaussian_process(codes[training], y[training])(codes[test]),
        predict_trees(codes[test]),
        model.predict(x[test]),
    )
    lower, upper = model.predict_interval(x[test], confidence=0.95)
    coverage = np.mean((lower <= y[test]) & (y[test] <= upper))
    scores = [compute_r_squared(predicted, y[test]) for predicted in predictions]
    return *scores, peer_seconds, seconds, coverage


def measure_landscapes(names):
    print_header(
        *("landscape", "rows", "Gaussian process", "LightGBM", "walshlearn", "target"),
        *("LightGBM: seconds", "walshlearn: seconds", "coverage at 95%", "R², time, coverage"),
    )
    for name in names:
        for row_count, target in MIN_R_SQUARED[name].items():
            results = [score_landscape(name, row_count, seed) for seed in SEEDS]
            *scores, _, _, coverage = np.mean(results, axis=0)
            peer_seconds, seconds = np.median(results, axis=0)[3:5]
            statuses = (
                scores[-1] >= target,
                seconds <= max(peer_seconds, 1),
                0.93 <= coverage <= 0.98,
            )
            print_row(
                *(name, row_count, *(f"{score:.3f}" for score in scores), target or ""),
                *(f"{peer_seconds:.2f}", f"{seconds:.2f}", f"{coverage:.1%}"),
                ", ".join(map(format_target_status, statuses)),
            )


def sample_run_times(seed, row_count, numeric_share):
    """Return rows of 8 to 30 options, and run times with multiplicative effects and noise."""
    rng = np.random.default_rng(seed)
    options = [
        NUMERIC_OPTIONS[rng.integers(len(NUMERIC_OPTIONS))] if is_numeric else [0, 1]
        for is_numeric in rng.random(rng.integers(8, 31)) < numeric_share
    ]
    x = np.column_stack([rng.choice(levels, row_count) for levels in options])
    positions = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    logarithms = rng.normal(0, rng.choice([0.01, 0.03, 0.1]), row_count)
    for index in np.flatnonzero(rng.random(len(options)) < 0.6):
        power_law = np.log(np.maximum(x[:, index], 0.5))
        parabola = 4 * (positions[:, index] - rng.random()) ** 2
        is_parabola = len(options[index]) > 2 and rng.random() < 0.5
        logarithms += rng.normal(0, 0.5) * (parabola if is_parabola else power_law)
    for degree in rng.choice([2, 2, 3], rng.integers(2, 6)):
        columns = rng.choice(len(options), degree, replace=False)
        logarithms += rng.normal(0, 0.6) * (positions[:, columns] > 0.45).all(axis=1)
    return x, 30 * np.exp(logarithms)


def score_run_times(seed, row_count, numeric_share):
    """Return the mean relative errors of LightGBM and of walshlearn, and the latter's negatives."""
    x, y = sample_run_times(seed, row_count + TEST_COUNT, numeric_share)
    predict_logarithm = fit_lightgbm(x[:row_count], np.log(y[:row_count]), is_categorical=False)
    predicted = wl.fit(x[:row_count], y[:row_count]).predict(x[row_count:])
    predictions = np.exp(predict_logarithm(x[row_count:])), predicted
    errors = [np.mean(np.abs(each / y[row_count:] - 1)) for each in predictions]
    return *errors, np.count_nonzero(predicted <= 0)


def measure_run_times():
    print_header("options", "rows", "LightGBM on the logarithm", "walshlearn", "not positive", "")
    for label, numeric_share in (("Boolean and numeric", 0.35), ("Boolean", 0)):
        for row_count in (50, 200, 1000):
            results = [score_run_times(seed, row_count, numeric_share) for seed in RUN_TIME_SEEDS]
            peer_error, error, negative_count = np.mean(results, axis=0)
            print_row(
                *(label, row_count, f"{peer_error:.1%}", f"{error:.1%}", f"{negative_count:g}"),
                format_target_status(error <= peer_error and not negative_count),
            )


def measure_all_rows():
    _, x, y = read_landscape("gb1")
    model, seconds = time_call(wl.fit, x, y)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        model.save(path)
        kilobytes = path.stat().st_size // 1000
    print_header("all rows of GB1", "result", "target")
    print_result("seconds", f"{seconds:.0f}", 60, seconds <= 60)
    print_result("peak memory, GB", f"{gigabytes:.2f}", 2, gigabytes <= 2)
    print_row("held-out R²", f"{1 - model.error.estimate:.3f}", "")
    print_row("model file, kB", kilobytes, "")


def main(only=()):
    if not only or "all_rows" in only:
        measure_all_rows()
        print()
    if names := [name for name in LANDSCAPES if not only or name in only]:
        measure_landscapes(names)
        print()
    if not only or "run_times" in only:
        measure_run_times()
