"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import estimator_checks_generator

import walshlearn as wl
from tests.support import sample_inputs

# `python -m benchmarks.estimators` runs the other checks, which take a minute.
QUICK_CHECKS = {
    "check_dtype_object",
    "check_estimators_empty_data_messages",
    "check_estimators_nan_inf",
    "check_estimators_unfitted",
    "check_fit2d_1sample",
    "check_n_features_in_after_fitting",
    "check_requires_y_none",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weights_shape",
}


def create_frame(row_count=90):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "color": rng.choice(["red", "green", "blue"], row_count),
            "size": rng.random(row_count),
            "shape": pd.Categorical(rng.choice([3, 4, 5], row_count)),
        }
    )
    return frame, 2.0 * (frame.color == "red") + frame["size"]


@pytest.mark.parametrize("estimator", [wl.WalshRegressor(), wl.WalshClassifier()])
def test_scikit_learns_own_checks_pass(estimator):
    names = set()
    for instance, check in estimator_checks_generator(estimator):
        if (name := getattr(check, "func", check).__name__) in QUICK_CHECKS:
            check(instance)
            names.add(name)
    assert names == QUICK_CHECKS


def test_a_classifier_learns_string_labels_from_sparse_bits():
    x = sample_inputs(500, 10)
    labels = np.where(x[:, 0] ^ x[:, 3], "odd", np.where(x[:, 5], "high", "low"))
    classifier = wl.WalshClassifier().fit(csr_array(x[:400]), labels[:400])
    assert pickle.loads(pickle.dumps(classifier)).score(x[400:], labels[400:]) == 1
    assert classifier.predict_proba(x).sum(axis=1) == pytest.approx(1)
    assert np.flatnonzero(classifier.feature_importances_ > 0.01).tolist() == [0, 3, 5]


def test_a_regressor_reads_a_frame_and_can_average_over_an_unknown_label():
    frame, target = create_frame()
    regressor = wl.WalshRegressor().fit(frame, target)
    assert regressor.feature_names_in_.tolist() == ["color", "size", "shape"]
    assert not regressor.model_.space.variables[2].is_ordered
    with pytest.raises(ValueError, match=r"color .*'pink'"):
        regressor.predict(frame.assign(color="pink"))
    averages = regressor.set_params(handle_unknown="average").predict(frame.assign(color="pink"))
    # The average is over 32 imputations, so the share of red is off by at most 1 in 32.
    expected = frame["size"] + 2 * (frame.color == "red").mean()
    assert averages == pytest.approx(expected.to_numpy(), abs=2 / 32 + 0.01)


@pytest.mark.parametrize("level_count", [2, 3])
def test_weights_decide_between_conflicting_rows(level_count):
    x = np.random.default_rng(0).integers(level_count, size=(60, 3))
    weights = np.repeat([0.9, 0.1], 60)
    regressor = wl.WalshRegressor().fit([*x, *x], [*x[:, 0], *(x[:, 0] + 1.0)], weights)
    assert regressor.predict(x).mean() == pytest.approx(x[:, 0].mean() + 0.1, abs=0.05)


def test_estimators_work_in_pipelines_and_searches():
    frame, target = create_frame()
    assert cross_val_score(wl.WalshRegressor(), frame, target, cv=2).min() > 0.95
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), wl.WalshRegressor())
    search = GridSearchCV(pipeline, {"walshregressor__degree": [1, 2]}, cv=2, error_score="raise")
    labels = frame[["color", "shape"]]
    assert search.fit(labels, 1.0 * (frame.color == "red")).best_score_ > 0.99
    assert 0 < search.predict(labels.assign(color="pink")).mean() < 1
