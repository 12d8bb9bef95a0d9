"""The indices of a random function of 8 inputs, against shapiq's exact values."""

from itertools import product

import matplotlib
import numpy as np
from shapiq import ExactComputer
from shapiq.game_theory.moebius_converter import MoebiusConverter

import walshlearn as wl
from benchmarks.measure import print_header, print_result

INPUT_COUNT = 8
TABLE = np.random.default_rng(0).normal(size=2**INPUT_COUNT)
TOLERANCE = 1e-9
BASE_INDICES = {
    ("shapley", 1): "SV",
    ("shapley", 3): "SII",
    ("banzhaf", 1): "BV",
    ("banzhaf", 3): "BII",
}
EFFICIENT_INDICES = ("k-SII", "FSII", "STII")
ORDERS = (2, 3, 5)


def evaluate_table(x):
    return TABLE[np.atleast_2d(x) @ 2 ** np.arange(INPUT_COUNT)]


def main():
    matplotlib.use("agg")
    print_header("index", "largest difference", "target")
    compute_exact = ExactComputer(game=evaluate_table, n_players=INPUT_COUNT)
    convert_mobius = MoebiusConverter(compute_exact("Moebius", INPUT_COUNT))
    spectrum = wl.find_spectrum(evaluate_table, INPUT_COUNT, theta=1e-9)
    results = {("analysis.mobius", "Moebius", INPUT_COUNT): wl.analysis.mobius(spectrum)}
    for (index, order), base_index in BASE_INDICES.items():
        values = wl.explain(evaluate_table, INPUT_COUNT, index=index, order=order)
        converted = values.to_shapiq()
        converted.plot_upset(show=False)
        results["explain", base_index, order] = dict(values)
        results[f"analysis.{index}", base_index, order] = getattr(wl.analysis, index)(
            spectrum, order
        )
        if order > 1:
            results["to_shapiq", converted.index, order] = converted.dict_values
    row = np.ones(INPUT_COUNT, np.int64)
    for index, order in product(EFFICIENT_INDICES, ORDERS):
        values = wl.explain(evaluate_table, INPUT_COUNT, index=index, order=order)
        results["explain", index, order] = dict(values)
        converted = wl.explain_rows(evaluate_table, [row], 0, index=index, order=order).to_shapiq(0)
        results["explain_rows, to_shapiq", converted.index, order] = converted.dict_values
    for (source, index, order), values in results.items():
        # shapiq's own regression for FSII is accurate only to about 1e-8. Its closed form is exact.
        expected = (convert_mobius if index == "FSII" else compute_exact)(index, order)
        max_difference = max(abs(value - expected[term]) for term, value in values.items())
        description = f"{source}: {index}, {len(values)} sets"
        print_result(description, f"{max_difference:.1g}", TOLERANCE, max_difference < TOLERANCE)
