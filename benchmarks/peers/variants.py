"""Functions that were not used in tuning: each tool's query count at a target error."""

import numpy as np

from benchmarks.measure import format_target_status, print_header, print_row
from benchmarks.peers import learners
from benchmarks.peers.few_queries import QSFT, STUMPS, TREES
from benchmarks.peers.learners import create_lightgbm_learner, create_sparse_transform_learner
from benchmarks.peers.scoring import create_cases, score_learner
from walshlearn import families


def create_tree_plus_polynomial(seed):
    tree = families.decision_tree(60, 4, seed)
    sparse = families.sparse_polynomial(60, 30, seed=seed)

    def compute_terms():
        return {**tree.spectrum, **sparse.spectrum}

    return families.Family(60, lambda x: 1 - 2.0 * tree(x) + sparse(x), compute_terms)


BOOSTED = "LightGBM", create_lightgbm_learner(n_estimators=500, max_depth=5)
# The function, its target error, and the applicable peers
ROWS = {
    "40 parities of 250 inputs": (
        lambda seed: families.sparse_polynomial(250, 40, seed=seed),
        1e-7,
        [QSFT],
    ),
    "80 parities of up to 6 of 120 inputs": (
        lambda seed: families.sparse_polynomial(120, 80, 6, seed=seed),
        1e-7,
        [QSFT, ("SPEX", create_sparse_transform_learner(degree=6))],
    ),
    "300 parities of 64 inputs, noise 0.5": (
        lambda seed: families.sparse_polynomial(64, 300, noise=0.5, seed=seed),
        0.02,
        [("q-SFT", create_sparse_transform_learner(0.5))],
    ),
    "a DNF of 24 terms of 5 on 80 inputs": (
        lambda seed: families.dnf(80, [5] * 24, seed),
        0.002,
        [TREES],
    ),
    "a majority of 61 of 100 inputs": (
        lambda seed: families.majority(100, 61, seed),
        0.01,
        [STUMPS],
    ),
    "a tree of depth 4 plus 30 parities of 60 inputs": (
        create_tree_plus_polynomial,
        1e-3,
        [QSFT, BOOSTED],
    ),
}
SEEDS = range(200, 203)
_MAX_BUDGET = 1 << 19
_BUDGETS = [round(512 * 2 ** (step / 2)) for step in range(25)]
"""They grow by the square root of 2: doubling could hide a factor of 2 between two tools."""


def find_min_queries(learner, cases, target_error, max_budget):
    """Raise the budget until two of three seeds reach `target_error`. None past `max_budget`."""
    for budget in _BUDGETS:
        if budget > max_budget:
            break
        scores = []
        for oracle, seed, test_set in cases:
            scores.append(score_learner(learner, oracle, budget, seed, test_set))
            if sum(score.error > target_error for score in scores) == 2:
                break
        else:
            return int(np.median([score.queries for score in scores]))
    return None


def main(only=()):
    print_header("function", "goal", "best peer", "its queries", "walshlearn", "at least level")
    for name, (create_oracle, target_error, peers) in ROWS.items():
        if only and not any(word in name for word in only):
            continue
        cases = create_cases(create_oracle, SEEDS)
        query_count = find_min_queries(learners.train_walshlearn, cases, target_error, _MAX_BUDGET)
        best_peer = None
        peer_query_count = 4 * (query_count or _MAX_BUDGET)
        for peer_name, learner in peers:
            if required_count := find_min_queries(learner, cases, target_error, peer_query_count):
                best_peer = peer_name
                peer_query_count = required_count
        print_row(
            name,
            target_error,
            best_peer or "none",
            f"{peer_query_count:,}" if best_peer else f"over {peer_query_count:,}",
            f"{query_count or 0:,}",
            format_target_status(query_count and query_count <= peer_query_count),
        )
