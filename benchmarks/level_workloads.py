"""Seeded functions of categorical variables, whose levels are the integers from 0."""

import numpy as np


def create_sparse_function(level_counts, term_count, seed, order=None):
    """Return a sum of `term_count` cosines with variance 1, and amplitudes in a ratio up to 5.

    Each has random digits on `order` random variables, or by default on all.
    """
    rng = np.random.default_rng([seed, 4])
    level_counts = np.asarray(level_counts)
    shape = term_count, len(level_counts)
    digits = rng.integers(level_counts, size=shape)
    if order:
        is_included = rng.random(shape).argsort(axis=1) < order
        digits = rng.integers(1, level_counts, size=shape) * is_included
    amplitudes = rng.uniform(1, 5, term_count)
    amplitudes *= np.sqrt(2) / np.linalg.norm(amplitudes)
    phases = rng.random(term_count)
    return lambda x: np.cos(2 * np.pi * (x @ (digits / level_counts).T + phases)) @ amplitudes


def create_table_function(level_counts, orders, seed):
    """Return a sum of random tables, one on as many random variables as each of `orders` says."""
    rng = np.random.default_rng([seed, 5])
    supports = [rng.choice(len(level_counts), order, replace=False) for order in orders]
    tables = [rng.normal(size=np.take(level_counts, support)) for support in supports]
    return lambda x: (
        sum(table[tuple(x[:, support].T)] for table, support in zip(tables, supports, strict=True))
        / np.sqrt(len(orders))
    )


def create_run_time_function(level_counts, seed):
    """Return a product of main effects and two interactions."""
    tables = create_table_function(level_counts, [1] * len(level_counts) + [2, 2], seed)
    return lambda x: 10 * np.exp(tables(x))


def create_step_function(level_counts, seed):
    """Return main effects plus a step of 2 to 40 on one combination of four variables' levels."""
    rng = np.random.default_rng([seed, 8])
    tables = create_table_function(level_counts, [1] * len(level_counts), seed)
    support = rng.choice(len(level_counts), 4, replace=False)
    levels = rng.integers(np.take(level_counts, support))
    height = np.exp(rng.uniform(np.log(2), np.log(40)))
    return lambda x: tables(x) + height * (x[:, support] == levels).all(axis=1)


def create_rule_function(level_counts, seed):
    """Return a disjunction of three conditions, each on two or three variables' sets of levels."""
    conditions = [create_table_function(level_counts, [1], 8 * seed + index) for index in range(8)]

    def evaluate_rule(x):
        truths = np.array([condition(x) > 0 for condition in conditions])
        return truths[:2].all(axis=0) | truths[2:5].all(axis=0) | truths[5:].all(axis=0)

    return evaluate_rule


def add_noise(function, variance, seed):
    """Return `function` with independent Gaussian noise on each output."""
    rng = np.random.default_rng([seed, 6])
    return lambda x: function(x) + rng.normal(0, np.sqrt(variance), len(x))


def list_levels(level_counts):
    """Return the argument `levels` for these functions."""
    return [range(count) for count in level_counts]
