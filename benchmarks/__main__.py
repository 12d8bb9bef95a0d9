from benchmarks.cli import run_tables

TABLES = {
    "search": "the default search against the paper's",
    "kernels": "simulation, the dense transform and prediction against their baselines",
    "scale": "many outputs, inputs and rows, and the paper's largest search",
    "circuits": "copies of public circuits, verified with ABC",
    "budgets": "each controller's accuracy against the query budget",
    "structure": "word-level designs with shuffled and unnamed ports",
    "pals": "random PALs from a dump to sums of products, verified with ABC",
    "continuation": "continuing from a model, with examples or with a second budget",
    "devices": "programs, noise, journals and workers",
    "growth": "each job at ten times its size",
    "bounds": "how often the guarantee and the error bounds hold",
    "intervals": "coverage and width of the 95% intervals of explain",
    "state": "how often state is told from noise",
    "batches": "runs in few batches, and ask and tell under kills",
    "digests": "hashes of seeded runs, which a refactoring must not change",
}

run_tables("benchmarks", TABLES)
