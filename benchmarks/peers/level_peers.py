"""The measured landscapes, and the regressions that walshlearn is compared with on them."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from benchmarks.real_models import TABLES

LANDSCAPES = {
    "soo": "soo2021_30c.csv.gz",
    "pard3": "lite2020_pard3.csv",
    "gb1": "wu2016_gb1.csv.gz",
    "poelwijk": "poelwijk2019.csv",
    "phillips": "phillips2021_cr6261_h1.csv",
}
_LIGHTGBM_PARAMETERS = {
    "objective": "regression",
    "num_leaves": 15,
    "learning_rate": 0.05,
    "min_data_in_leaf": 5,
    "min_data_per_group": 5,
    "cat_smooth": 1,
    "cat_l2": 1,
    "verbose": -1,
    "num_threads": 1,
}
_MAX_ROUNDS = 3000
_EARLY_STOPPING_ROUNDS = 50
_MAX_TUNING_ROWS = 500
_CHUNK_ROWS = 4096


@cache
def read_landscape(name):
    """Return the level indices, the levels and the fitness of the rows that have one."""
    frame = pd.read_csv(TABLES / LANDSCAPES[name], keep_default_na=False, na_values=[""])
    frame = frame.dropna(subset="fitness")
    sites = frame.filter(like="pos")
    codes = np.column_stack([pd.factorize(sites[site], sort=True)[0] for site in sites])
    return codes, np.array(sites.to_numpy().tolist()), frame["fitness"].to_numpy()


def fit_lightgbm(x, y, is_categorical=True):
    """Return a predictor whose rounds were chosen by 3-fold early stopping."""
    categorical_columns = list(range(x.shape[1])) if is_categorical else []
    dataset = lightgbm.Dataset(x, y, categorical_feature=categorical_columns, free_raw_data=False)
    stopping = lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)
    history = lightgbm.cv(
        _LIGHTGBM_PARAMETERS, dataset, _MAX_ROUNDS, nfold=3, stratified=False, callbacks=[stopping]
    )
    return lightgbm.train(_LIGHTGBM_PARAMETERS, dataset, len(history["valid l2-mean"])).predict


def fit_gaussian_process(codes, y):
    """Return a predictor with one Hamming factor a site, tuned by marginal likelihood."""
    targets = (y - y.mean()) / y.std()

    def compute_covariance(parameters, left, right):
        rates = zip(parameters[2:], left.T, right.T, strict=True)
        return parameters[0] * np.exp(-sum(rate * (a[:, None] != b) for rate, a, b in rates))

    def compute_loss(log_parameters):
        parameters = np.exp(log_parameters)
        rows = codes[:_MAX_TUNING_ROWS]
        identity = np.eye(len(rows))
        covariance = compute_covariance(parameters, rows, rows)
        factor = cho_factor(covariance + parameters[1] * identity)
        weights = cho_solve(factor, targets[: len(rows)])
        sensitivity = (cho_solve(factor, identity) - np.outer(weights, weights)) / 2
        weighted = sensitivity * covariance
        rate_gradients = [-weighted[site[:, None] != site].sum() for site in rows.T]
        gradient = [weighted.sum() / parameters[0], np.trace(sensitivity), *rate_gradients]
        loss = weights @ targets[: len(rows)] / 2 + np.log(factor[0].diagonal()).sum()
        return loss, parameters * gradient

    initial = np.log([1.0, 0.2, *[1 / codes.shape[1]] * codes.shape[1]])
    bounds = [(-8, 4)] * len(initial)
    parameters = np.exp(minimize(compute_loss, initial, jac=True, bounds=bounds).x)
    covariance = compute_covariance(parameters, codes, codes) + parameters[1] * np.eye(len(y))
    weights = cho_solve(cho_factor(covariance), targets)

    def predict_values(rows):
        chunks = np.array_split(rows, -(-len(rows) // _CHUNK_ROWS))
        means = [compute_covariance(parameters, chunk, codes) @ weights for chunk in chunks]
        return y.mean() + y.std() * np.concatenate(means)

    return predict_values
