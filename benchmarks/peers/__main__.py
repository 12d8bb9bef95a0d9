from benchmarks.cli import run_tables

run_tables(
    "benchmarks.peers",
    {
        "few_queries": "sparse and Boolean functions on the best peer's queries",
        "categorical_queries": "sparse categorical functions on half of q-SFT's queries",
        "variants": "functions that tuning never saw",
        "models": "unexplained variance of real models and measurements",
        "small_circuits": "fit within 5,000 gates against LightGBM with no limit",
        "shapley": "errors of Shapley values",
        "rows": "Shapley values of many rows",
        "sequential": "ShaplEIG, which refits after each query, on a small budget",
        "indices": "every index against shapiq's exact values",
        "landscapes": "fit on categorical landscapes and run times",
        "optimization": "the regret of batches toward the best variant",
    },
)
