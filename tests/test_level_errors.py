"""Errors that the session raises name a box's levels, not their packed bits."""

import numpy as np
import pytest

import walshlearn as wl

LEVELS = {"codec": ["vp9", "av1", "h264"], "threads": [1, 2, 4, 8]}


def test_a_real_value_under_kind_boolean_names_its_levels():
    with pytest.raises(wl.BoxError, match=r"answered 0\.5.*input codec=av1,threads=\d"):
        wl.learn(lambda x: 0.5 * (x[:, 0] == "av1"), levels=LEVELS, kind="boolean")


def test_a_changed_output_count_names_its_levels():
    output_counts = iter(range(2, 100))
    with pytest.raises(wl.BoxError, match=r"3 outputs for input codec=\w+,threads=\d"):
        wl.learn(lambda x: np.ones((len(x), next(output_counts))), levels=LEVELS)
