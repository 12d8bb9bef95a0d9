"""The regret of `Session(objective="maximize")`, beside Optuna, greedy LightGBM and random rows.

The rows for `--only` are the landscapes' names and the methods' names. `--only quick` runs 6 seeds.
"""

import numpy as np
import optuna

import walshlearn as wl
from benchmarks.measure import format_target_status, print_header, print_row, time_call
from benchmarks.peers.level_peers import fit_lightgbm, read_landscape

# The number of batches, their size, and the target for our regret over the best peer's
ROWS = {"gb1": (5, 96, 0.6), "pard3": (4, 24, 1.0), "poelwijk": (4, 24, 1.0)}
SEED_COUNT = 30
QUICK_SEED_COUNT = 6


def create_table(name, rng):
    """Return the fitness of each combination, or NaN if it is unknown, with shuffled levels."""
    codes, _, y = read_landscape(name)
    level_counts = codes.max(axis=0) + 1
    table = np.full(level_counts, np.nan)
    table[tuple(codes.T)] = y
    return table[np.ix_(*map(rng.permutation, level_counts))]


def run_random(table, batch_count, batch_size, seed):
    """Yield the values of each batch, as the other methods do."""
    rng = np.random.default_rng(seed)
    yield from rng.choice(table.ravel(), (batch_count, batch_size), replace=False)


def run_lightgbm(table, batch_count, batch_size, seed):
    codes = np.indices(table.shape).reshape(table.ndim, -1).T
    values = table.ravel()
    scores = np.random.default_rng(seed).random(table.size)
    is_asked = np.zeros(table.size, np.bool_)
    for index in range(batch_count):
        if index:
            is_known = is_asked & ~np.isnan(values)
            scores = fit_lightgbm(codes[is_known], values[is_known])(codes)
        batch = np.argsort(np.where(is_asked, np.inf, -scores))[:batch_size]
        is_asked[batch] = True
        yield values[batch]


def run_optuna(table, batch_count, batch_size, seed):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {
        str(index): optuna.distributions.CategoricalDistribution(range(count))
        for index, count in enumerate(table.shape)
    }
    for _ in range(batch_count):
        trials = [study.ask(distributions) for _ in range(batch_size)]
        values = [table[tuple(map(trial.params.get, distributions))] for trial in trials]
        for trial, value in zip(trials, values, strict=True):
            if np.isnan(value):
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, value)
        yield values


def run_walshlearn(table, batch_count, batch_size, seed):
    session = wl.Session(
        levels=[list(map(str, range(count))) for count in table.shape],
        batch_size=batch_size,
        budget=batch_count * batch_size,
        objective="maximize",
        seed=seed,
    )
    while len(x := session.ask_inputs()):
        values = table[tuple(x.astype(int).T)]
        session.tell_outputs(x, values)
        yield values


METHODS = {
    "random": run_random,
    "optuna": run_optuna,
    "lightgbm": run_lightgbm,
    "walshlearn": run_walshlearn,
}


def measure_regret(run_method, name, seed):
    """Return 1 minus the best value found over the landscape's best, and the seconds a batch."""
    batch_count, batch_size, _ = ROWS[name]
    table = create_table(name, np.random.default_rng([seed, 1]))
    batches, seconds = time_call(list, run_method(table, batch_count, batch_size, seed))
    return 1 - np.nanmax(np.concatenate(batches)) / np.nanmax(table), seconds / (batch_count - 1)


def main(only=()):
    seeds = range(QUICK_SEED_COUNT if "quick" in only else SEED_COUNT)
    methods = [method for method in METHODS if method in only] or list(METHODS)
    print_header("landscape", "method", "regret", "standard error", "seconds a batch", "")
    for name in [name for name in ROWS if name in only] or ROWS:
        peer_regrets = []
        for method in methods:
            results = [measure_regret(METHODS[method], name, seed) for seed in seeds]
            regret, seconds = np.mean(results, axis=0)
            standard_error = np.std(results, axis=0, ddof=1)[0] / len(seeds) ** 0.5
            status = ""
            if method == "walshlearn" and peer_regrets:
                status = format_target_status(regret <= ROWS[name][2] * min(peer_regrets))
            peer_regrets.append(regret)
            print_row(
                name, method, f"{regret:.3f}", f"{standard_error:.3f}", f"{seconds:.2f}", status
            )
