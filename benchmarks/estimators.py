"""Runs all of scikit-learn's checks on both estimators: `python -m benchmarks.estimators`."""

from collections import Counter

from sklearn.utils.estimator_checks import check_estimator

import walshlearn as wl

if __name__ == "__main__":
    for estimator in (wl.WalshRegressor(), wl.WalshClassifier()):
        results = check_estimator(estimator, on_skip=None)
        print(estimator, dict(Counter(result["status"] for result in results)))
