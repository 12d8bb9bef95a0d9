"""Each controller's accuracy against the query budget, as a table and as a plot for the docs.

`--only` takes circuits, budgets or both. Finished rows are kept in build/budgets.jsonl and are not
measured again, so delete that file after a change. The plot shows all rows that it holds.
"""

import json
from pathlib import Path
from time import process_time

from matplotlib.figure import Figure

import walshlearn as wl
from benchmarks.circuits import CIRCUITS, TEST_COUNT, compare_circuits, shuffle_inputs
from benchmarks.measure import print_header, print_result, print_row

BUDGETS = (10_000, 30_000, 100_000, 300_000, 1_000_000)
TARGET_MATCH_COUNTS = {100_000: 7, 1_000_000: 10}
TIME_LIMIT = 120
MAX_MATCHING_ERROR = 1e-4
ROWS_PATH = Path("build/budgets.jsonl")
PLOT_PATH = Path("docs/accuracy-by-budget.png")


def measure_row(path, budget, shuffle_seed):
    """Learn one circuit. `error` is the share of mismatches on the worse distribution."""
    circuit = wl.read_circuit(path)
    if shuffle_seed is not None:
        circuit = shuffle_inputs(circuit, shuffle_seed)
    start_time = process_time()
    model = wl.learn(circuit, budget=budget, time_limit=TIME_LIMIT)
    seconds = process_time() - start_time
    netlist = model.netlist()
    match_rates, _ = compare_circuits(circuit, netlist)
    return {
        "circuit": path.stem,
        "budget": budget,
        "shuffle": shuffle_seed,
        "error": round(1 - min(match_rates), 9),
        "queries": model.queries,
        "gates": len(netlist.gates),
        "seconds": round(seconds, 1),
    }


def read_rows(shuffle_seed):
    """Return the finished rows, by circuit and budget."""
    lines = ROWS_PATH.read_text().splitlines() if ROWS_PATH.exists() else []
    rows = [row for row in map(json.loads, lines) if row["shuffle"] == shuffle_seed]
    return {(row["circuit"], row["budget"]): row for row in rows}


def draw_plot(rows):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(sorted({name for name, _ in rows})):
        budgets = [budget for budget in BUDGETS if (name, budget) in rows]
        errors = [rows[name, budget]["error"] for budget in budgets]
        marker = "osD^vP"[index % 6]
        axes.plot(budgets, errors, marker=marker, fillstyle="none", label=name, clip_on=False)
    axes.axhline(MAX_MATCHING_ERROR, color="gray", linestyle=":", label="99.99% right")
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=1 / TEST_COUNT, linscale=0.5)
    axes.set(xlabel="budget (queries)", ylabel="share of inputs with any wrong output", ylim=(0, 1))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(PLOT_PATH, dpi=110)


def main(only=(), shuffle=None):
    paths = sorted((CIRCUITS / "controllers").iterdir())
    all_paths = [path for path in paths if path.stem != "mem_ctrl"]
    selected_paths = [path for path in paths if path.stem in only] or all_paths
    budgets = [budget for budget in BUDGETS if str(budget) in only] or BUDGETS
    rows = read_rows(shuffle)
    ROWS_PATH.parent.mkdir(exist_ok=True)
    print_header("circuit", "budget", "right", "queries", "AND gates", "CPU seconds")
    for path in selected_paths:
        for budget in budgets:
            if (path.stem, budget) not in rows:
                rows[path.stem, budget] = measure_row(path, budget, shuffle)
                with ROWS_PATH.open("a") as file:
                    print(json.dumps(rows[path.stem, budget]), file=file)
            row = rows[path.stem, budget]
            counts = f"{row['queries']:,}", f"{row['gates']:,}"
            print_row(path.stem, f"{budget:,}", f"{1 - row['error']:.3%}", *counts, row["seconds"])
    draw_plot(rows)
    print()
    print_header("measure", "result", "target")
    for budget, target in TARGET_MATCH_COUNTS.items():
        errors = [row["error"] for path in all_paths if (row := rows.get((path.stem, budget)))]
        count = sum(error <= MAX_MATCHING_ERROR for error in errors)
        result = f"{count} of {len(errors)}"
        print_result(f"matches on {budget:,} queries", result, target, count >= target)
