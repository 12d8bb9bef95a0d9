"""Jobs of any size on categorical inputs, sessions and explanations. See `jobs`."""

import gzip
import json
from contextlib import redirect_stdout
from functools import partial

import numpy as np

import walshlearn as wl
from benchmarks import level_workloads
from benchmarks.job_inputs import evaluate_smooth, learn_quietly, run_command, sample_rows

LETTERS = np.array(list("ACGT"))


def sample_landscape(row_count, site_count=10):
    """Return rows of letters, and a noisy value for each."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(row_count, site_count))
    function = level_workloads.create_run_time_function([4] * 10, 0)
    return LETTERS[codes], function(codes[:, :10]) * rng.lognormal(0, 0.05, row_count)


def write_landscape(path, row_count):
    x, y = sample_landscape(row_count)
    header = ",".join(f"x{site}" for site in range(x.shape[1]))
    lines = (f"{','.join(row)},{value:.5f}\n" for row, value in zip(x.tolist(), y, strict=True))
    data = f"{header},y\n{''.join(lines)}".encode()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def fit_landscape(site_count=10):
    return wl.fit(*sample_landscape(300, site_count))


def create_prediction_job(method):
    return lambda _, size: partial(getattr(fit_landscape(), method), sample_landscape(size)[0])


def prepare_fit_command(directory, size):
    table = write_landscape(directory / "table.csv", size)
    return partial(run_command, "fit", table, "--target", "y", "-o", directory / "m.json")


def prepare_predict_command(directory, size):
    fit_landscape().save(directory / "m.json")
    table = write_landscape(directory / "table.csv", size)
    return partial(run_command, "predict", directory / "m.json", table, "--interval", 0.95)


def prepare_report_command(directory, size):
    fit_landscape(size).save(directory / "m.json")
    return partial(run_command, "report", directory / "m.json", "-o", directory / "m.html")


def create_query_job(get_shape):
    def prepare_job(_, size):
        variable_count, term_count = get_shape(size)
        function = level_workloads.create_sparse_function([4] * variable_count, term_count, 0, 3)
        return partial(learn_quietly, function, levels=[range(4)] * variable_count)

    return prepare_job


def run_session(journal, batch_size, batch_count, **options):
    session = wl.Session(40, batch_size=batch_size, journal=journal, **options)
    for _ in range(batch_count):
        session.tell_outputs(x := session.ask_inputs(), evaluate_smooth(x))


def prepare_objective_job(_, size):
    session = wl.Session(levels=["ACGT"] * 10, batch_size=96, objective="maximize")
    session.tell_outputs(*sample_landscape(size))
    return session.ask_inputs


def prepare_ask_tell_commands(directory, size):
    (directory / "levels.json").write_text(json.dumps(["ACGT"] * 10))
    table = write_landscape(directory / "table.csv", size)
    options = "--levels", directory / "levels.json", "--batch-size", size

    def run_commands():
        with (directory / "batch.csv").open("w") as file, redirect_stdout(file):
            run_command("ask", directory / "journal", *options)
        run_command("tell", directory / "journal", table)

    return run_commands


def create_explanation_job(get_shape):
    def prepare_job(_, size):
        row_count, feature_count = get_shape(size)
        x = np.random.default_rng(0).normal(size=(row_count + 10, feature_count))
        return partial(wl.explain_rows, evaluate_smooth, x[10:], x[:10], budget=500, progress=False)

    return prepare_job


def prepare_classifier_job(_, size):
    x = sample_rows(size, 20)
    estimator = wl.WalshClassifier()
    return lambda: estimator.fit(x, x[:, 0] + (x[:, 1] & x[:, 2]) * 1).predict_proba(x)


def prepare_regressor_job(_, size):
    x, y = sample_landscape(size)
    estimator = wl.WalshRegressor()
    return lambda: estimator.fit(x, y).predict(x)


LEVEL_JOBS = {
    "read .csv.gz: categorical rows": (
        lambda directory, size: partial(
            wl.read_table, write_landscape(directory / "table.csv.gz", size), "y"
        ),
        30_000,
    ),
    "fit: categorical rows": (lambda _, size: partial(wl.fit, *sample_landscape(size)), 200),
    "fit: categorical inputs": (lambda _, size: partial(fit_landscape, size), 10),
    "learn: categorical inputs": (create_query_job(lambda size: (size, 20)), 10),
    "learn: categorical terms": (create_query_job(lambda size: (20, size)), 20),
    "compute_effects: categorical inputs": (
        lambda _, size: partial(wl.analysis.compute_effects, fit_landscape(size)),
        10,
    ),
    "find_optimum: categorical inputs": (lambda _, size: fit_landscape(size).find_optimum, 12),
    "predict: categorical rows": (create_prediction_job("predict"), 10_000),
    "predict_interval: categorical rows": (create_prediction_job("predict_interval"), 10_000),
    "Session: rows in a batch": (
        lambda directory, size: partial(run_session, directory / "journal", size, 2),
        1000,
    ),
    "Session: batches": (
        lambda directory, size: partial(run_session, directory / "journal", 16, size),
        4,
    ),
    "Session: results before a batch with an objective": (prepare_objective_job, 100),
    "explain_rows: rows": (create_explanation_job(lambda size: (size, 20)), 20),
    "explain_rows: features": (create_explanation_job(lambda size: (10, size)), 15),
    "WalshClassifier: rows": (prepare_classifier_job, 2000),
    "WalshRegressor: categorical rows": (prepare_regressor_job, 100),
    "command fit: categorical rows": (prepare_fit_command, 100),
    "command predict --interval: categorical rows": (prepare_predict_command, 10_000),
    "command report: categorical inputs": (prepare_report_command, 10),
    "commands ask and tell: rows": (prepare_ask_tell_commands, 5000),
}
