"""`learn(box, levels=..., budget=...)` beside q-SFT, which is tuned to each function."""

import random
from dataclasses import dataclass
from itertools import product

import numpy as np
from sparse_transform.qsft.qsft import transform
from sparse_transform.qsft.signals.input_signal_subsampled import SubsampledSignal

import walshlearn as wl
from benchmarks.level_workloads import add_noise, create_sparse_function, list_levels
from benchmarks.measure import format_target_status, print_header, print_row, time_call

SEEDS = range(100, 105)
MIN_PASSING_SEEDS = 3
TEST_COUNT = 2000
NOISE_VARIANCE = 0.1
MAX_PEER_QUERIES = 2_000_000
HOPELESS_NOISY_ERROR = 0.1
"""In noise, errors vary little between seeds: settings with ten times the goal get one seed."""


@dataclass(frozen=True)
class Workload:
    """A sum of `cosine_count` cosines, so twice as many characters, each on `order` variables."""

    variable_count: int
    level_count: int
    cosine_count: int
    order: int | None = None
    noise: float = 0.0

    @property
    def level_counts(self):
        return [self.level_count] * self.variable_count

    @property
    def target_error(self):
        return 0.01 if self.noise else 1e-7


WORKLOADS = {
    "20x4": Workload(20, 4, 50),
    "20x4-small": Workload(20, 4, 10),
    "50x4-large": Workload(50, 4, 200),
    "100x4": Workload(100, 4, 50),
    "100x4-order3": Workload(100, 4, 50, order=3),
    "10x20": Workload(10, 20, 50),
    "10x20-small": Workload(10, 20, 10),
    "20x4-noisy": Workload(20, 4, 50, noise=NOISE_VARIANCE),
    "100x4-noisy": Workload(100, 4, 25, noise=NOISE_VARIANCE),
    "10x20-noisy": Workload(10, 20, 50, noise=NOISE_VARIANCE),
}


@dataclass(frozen=True, order=True)
class PeerSettings:
    queries: int
    subsample_count: int
    hash_digits: int
    repeat_count: int
    peeling_method: str


def list_peer_settings(workload):
    """Return q-SFT's settings with at least one bin for each character, the cheapest first."""
    settings = []
    repeat_counts = (1, 2, 3, 6, 10) if workload.noise else (1,)
    for subsamples, digits, repeats in product(range(2, 7), range(1, 8), repeat_counts):
        bin_count = subsamples * workload.level_count**digits
        queries = bin_count * repeats * (workload.variable_count + 1)
        if bin_count >= 2 * workload.cosine_count and queries <= MAX_PEER_QUERIES:
            settings += [
                PeerSettings(queries, subsamples, digits, repeats, method)
                for method in ("single-detect", "multi-detect")
            ]
    return sorted(settings)


def train_peer(oracle, workload, seed, settings):
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - the package draws from the global generator
    has_repeats = settings.repeat_count > 1
    sizes = {
        "b": settings.hash_digits,
        "num_subsample": settings.subsample_count,
        "num_repeat": settings.repeat_count,
    }
    methods = {
        "query_method": "complex",
        "subsampling_method": "qsft",
        "delays_method_source": "identity",
        "delays_method_channel": "nso" if has_repeats else "identity",
    }
    signal = SubsampledSignal(
        func=oracle, n=workload.variable_count, q=workload.level_count, query_args=methods | sizes
    )
    terms = transform(
        signal,
        reconstruct_method_source="identity",
        reconstruct_method_channel="nso-soft" if has_repeats else "identity",
        noise_sd=workload.noise**0.5,
        peeling_method=settings.peeling_method,
        **sizes,
    )
    turns = np.reshape(list(terms), (-1, workload.variable_count)).T / workload.level_count
    return lambda x: (np.exp(2j * np.pi * (x @ turns)) @ np.array(list(terms.values()))).real


def train_walshlearn(oracle, workload, seed, budget):
    levels = list_levels(workload.level_counts)
    return wl.learn(oracle, levels=levels, budget=budget, seed=seed, progress=False).predict


def score_seed(train, workload, seed, settings):
    """Return the unexplained share of the noiseless variance on fresh inputs, and the seconds."""
    function = create_sparse_function(
        workload.level_counts, workload.cosine_count, seed, workload.order
    )
    oracle = add_noise(function, workload.noise, seed)
    predict, seconds = time_call(train, oracle, workload, seed, settings)
    shape = TEST_COUNT, workload.variable_count
    x = np.random.default_rng([seed, 7]).integers(workload.level_count, size=shape)
    return np.mean((predict(x) - function(x)) ** 2) / function(x).var(), seconds


def tune_peer(workload):
    """Return q-SFT's cheapest settings that meet the target on enough seeds, with their scores."""
    for settings in list_peer_settings(workload):
        scores = []
        for seed in SEEDS:
            scores.append(score_seed(train_peer, workload, seed, settings))
            failures = sum(error > workload.target_error for error, _ in scores)
            is_hopeless = workload.noise and min(scores)[0] > HOPELESS_NOISY_ERROR
            if is_hopeless or failures > len(SEEDS) - MIN_PASSING_SEEDS:
                break
        else:
            return settings, scores
    raise RuntimeError(f"q-SFT missed its target on up to {MAX_PEER_QUERIES:,} queries")


def main(only=()):
    print_header(
        *("workload", "goal", "q-SFT: queries", "error", "seconds"),
        *("walshlearn: budget", "error", "seconds", "seeds at the goal", "target"),
    )
    for name, workload in WORKLOADS.items():
        if only and name not in only:
            continue
        settings, peer_scores = tune_peer(workload)
        budget = settings.queries // 2
        scores = [score_seed(train_walshlearn, workload, seed, budget) for seed in SEEDS]
        passing_count = sum(error <= workload.target_error for error, _ in scores)
        print_row(
            name,
            f"{workload.target_error:g}",
            f"{settings.queries:,}",
            *(f"{median:.2g}" for median in np.median(peer_scores, axis=0)),
            f"{budget:,}",
            *(f"{median:.2g}" for median in np.median(scores, axis=0)),
            f"{passing_count} of {len(SEEDS)}",
            format_target_status(passing_count >= MIN_PASSING_SEEDS),
        )
