"""Shapley values of many rows of a random forest, beside shap's KernelExplainer and shapiq."""

import warnings
from time import process_time

import numpy as np
import shap
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier

import walshlearn as wl
from benchmarks.measure import format_target_status, print_header, print_row
from benchmarks.peers.shapley import PEERS

ROW_COUNT = 50
BACKGROUND_COUNT = 20
TREE_COUNT = 50
BUDGET = 500
SHAPIQ_PEERS = ("LeverageSHAP", "PolySHAP")
WORKLOADS = {
    "wine": (datasets.load_wine, 500, 0.1, 1.0),
    "cancer": (datasets.load_breast_cancer, 2000, 1.0, 0.5),
    "digits": (datasets.load_digits, 2000, 1.0, 0.5),
}
"""The data, KernelExplainer's coalitions, and the target ratios to its error and to its time."""


def estimate_with_shap(predict, rows, background, budget):
    # By default, KernelExplainer keeps only ten features, which is far less accurate.
    explainer = shap.KernelExplainer(predict, background)
    return explainer.shap_values(rows, nsamples=budget, l1_reg=False, silent=True)


def estimate_with_walshlearn(predict, rows, background, budget):
    return wl.explain_rows(predict, rows, background, budget=budget, progress=False).values


def create_shapiq_estimator(name):
    """Return an estimator that runs `name` on each output. They share the model's calls."""

    def estimate_values(predict, rows, background, budget):
        n = rows.shape[1]
        values = []
        for seed, row in enumerate(rows):
            oracle = wl.masked(predict, row, background)
            cache = {}

            def evaluate(masks, oracle=oracle, cache=cache):
                if (key := masks.tobytes()) not in cache:
                    cache[key] = oracle(masks)
                return cache[key]

            results = [
                PEERS[name](n, budget, seed).approximate(
                    budget, lambda x, k=output: evaluate(x)[:, k]
                )
                for output in range(predict(rows[:1]).shape[1])
            ]
            values.append([[result[(index,)] for result in results] for index in range(n)])
        return np.array(values)

    return estimate_values


def main(only=()):
    warnings.simplefilter("ignore")
    print_header("data", "estimator", "coalitions", "error", "CPU seconds", "target")
    for name in only or WORKLOADS:
        load_data, peer_budget, error_ratio, time_ratio = WORKLOADS[name]
        x, y = load_data(return_X_y=True)
        forest = RandomForestClassifier(TREE_COUNT, random_state=0).fit(x, y)
        x = np.random.default_rng(0).permutation(x)
        background, rows, _ = np.split(x, [BACKGROUND_COUNT, BACKGROUND_COUNT + ROW_COUNT])
        expected = shap.TreeExplainer(forest, background).shap_values(rows, check_additivity=False)
        estimators = [
            ("KernelExplainer", estimate_with_shap, peer_budget),
            ("walshlearn", estimate_with_walshlearn, BUDGET),
            *((peer, create_shapiq_estimator(peer), BUDGET) for peer in SHAPIQ_PEERS),
        ]
        results = {}
        for label, estimator, budget in estimators:
            estimator(forest.predict_proba, rows[:1], background[:1], budget)  # Imports modules.
            start_time = process_time()
            values = estimator(forest.predict_proba, rows, background, budget)
            seconds = process_time() - start_time
            error = np.sum((values - expected) ** 2) / np.sum(expected**2)
            results[label] = np.array([error, seconds])
            target = ""
            if label == "walshlearn":
                ratios = results[label] / results["KernelExplainer"]
                status = format_target_status((ratios <= [error_ratio, time_ratio]).all())
                target = (
                    f"{ratios[0]:.2f} of the error ({error_ratio}), "
                    f"{ratios[1]:.2f} of the time ({time_ratio}): {status}"
                )
            print_row(name, label, f"{budget:,}", f"{error:.2g}", f"{seconds:.2f}", target)
