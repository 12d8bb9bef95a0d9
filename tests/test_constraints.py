"""Forbidden combinations of levels, against enumeration."""

import json

import numpy as np
import pytest
from scipy import stats

from walshlearn import InputError
from walshlearn.bits import sampling
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace

LEVELS = {"codec": ["vp9", "av1", "h264"], "threads": [1, 2, 4, 8, 16], "fast": [False, True]}
FORBID = [{"codec": "av1", "threads": 8}, {"threads": 1, "fast": False}]


def create_constraints(extra_variable_count=0):
    extra = {f"x{index}": list("abcdef") for index in range(extra_variable_count)}
    return LevelConstraints.from_combinations(FORBID, InputSpace.from_levels(LEVELS | extra))


def test_allowed_rows_match_the_rule():
    constraints = create_constraints()
    codes = constraints.space.enumerate_codes()
    expected = [
        (codec, threads) != ("av1", 8) and (threads, fast) != (1, False)
        for codec, threads, fast in constraints.space.decode_codes(codes)
    ]
    assert constraints.is_allowed(codes).tolist() == expected
    assert constraints.is_allowed(np.array([[1, 2.9, 0], [1, 3, 0]])).tolist() == [True, False]


@pytest.mark.parametrize("extra_variable_count", [0, 8])
def test_samples_are_uniform_over_allowed_rows(extra_variable_count):
    constraints = create_constraints(extra_variable_count)
    codes = constraints.sample_allowed(np.random.default_rng(0), 5000)
    rows, counts = np.unique(codes[:, :3], axis=0, return_counts=True)
    assert np.array_equal(rows, create_constraints().enumerate_allowed())
    assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("level_count", range(1, 19))
def test_projection_keeps_valid_rows_and_repairs_all_others(level_count):
    space = InputSpace.from_levels(LEVELS | {"size": range(level_count)})
    constraints = LevelConstraints.from_combinations(FORBID, space)
    inputs = sampling.sample_uniform(np.random.default_rng(0), space.bit_widths.sum(), 500)
    before = space.unpack_codes(inputs)
    after = space.unpack_codes(constraints.packed_cubes.project_inputs(inputs))
    assert (after < space.level_counts).all()
    assert constraints.is_allowed(after).all()
    is_valid = (before < space.level_counts).all(axis=1) & constraints.is_allowed(before)
    assert np.array_equal(before[is_valid], after[is_valid])


def test_combinations_survive_json():
    constraints = create_constraints()
    stored = json.loads(json.dumps(constraints.to_combinations()))
    assert LevelConstraints.from_combinations(stored, constraints.space).cubes == constraints.cubes
    assert constraints.format_cubes() == ["codec=av1,threads=8", "threads=1,fast=False"]


@pytest.mark.parametrize(
    ("forbid", "message"),
    [
        ([{"threads": 3}], r"threads one of its levels \(1, 2, 4, 8"),
        ([{"codec": ["av1"]}], "codec one of its levels"),
        ([{"speed": 1}], "'speed' is none of"),
        ([{"fast": False}, {"fast": True}], "rules out all"),
    ],
)
def test_invalid_combinations_are_refused(forbid, message):
    space = InputSpace.from_levels(LEVELS)
    with pytest.raises(InputError, match=message):
        LevelConstraints.from_combinations(forbid, space).sample_allowed(np.random.default_rng(), 1)
