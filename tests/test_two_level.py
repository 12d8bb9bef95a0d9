"""Minimal sums of products, and their equations and files."""

import re
from itertools import combinations, product

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.support import ROOT, enumerate_inputs, run_abc, sample_inputs
from walshlearn.cli import main
from walshlearn.core.ports import generate_names
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.two_level.cover import Cover
from walshlearn.logic.two_level.minimization import minimize_output
from walshlearn.logic.two_level.set_cover import solve_set_cover


def build_function(input_count, emit_nodes):
    builder = AigBuilder(input_count)
    return builder.build_circuit(generate_names("x", input_count), ["y"], [emit_nodes(builder)])


def build_table_function(values):
    table = sum(1 << row for row in np.flatnonzero(values).tolist())
    return build_function(
        len(values).bit_length() - 1, lambda each: each.add_truth_table(table, each.input_literals)
    )


def find_min_cost(on_set, off_set):
    """Return the fewest products, and then literals, of four inputs, by exhaustive search."""
    rows = enumerate_inputs(4)
    implicants = {}
    for cube in product((0, 1, 2), repeat=4):
        is_inside = (rows != 1 - np.array(cube)).all(axis=1)
        if not (is_inside & off_set).any():
            implicants[frozenset(np.flatnonzero(is_inside))] = 4 - cube.count(2)
    primes = [each for each in implicants if not any(each < other for other in implicants)]
    for count in range(len(primes) + 1):
        covers = [
            cover
            for cover in combinations(primes, count)
            if set(np.flatnonzero(on_set)) <= set().union(*cover)
        ]
        if covers:
            return count, min(sum(map(implicants.get, cover)) for cover in covers)
    raise AssertionError("the primes do not cover on_set")


def test_covers_with_dont_cares_match_exhaustive_search():
    rng = np.random.default_rng(0)
    for density in np.repeat([0, 0.2, 0.5], 20):
        values = rng.random(16) < 0.5
        is_free = rng.random(16) < density
        sets = values & ~is_free, ~values & ~is_free
        cover = minimize_output(build_table_function(values), 99, build_table_function(is_free))
        predicted = build_function(4, cover.emit_nodes)(enumerate_inputs(4))[:, 0]
        assert np.array_equal(predicted[~is_free], values[~is_free])
        if sets[1].any():
            costs = find_min_cost(*sets), find_min_cost(*sets[::-1])
            assert cover.cost == costs[costs[1][0] < costs[0][0]]
        assert cover.is_minimum


@pytest.mark.parametrize(("input_count", "product_count"), [(12, 8), (100, 25)])
def test_a_sum_of_products_gets_no_more_products(input_count, product_count):
    rng = np.random.default_rng(1)
    x = sample_inputs(4000, input_count)
    for is_inverted in (False, True):
        literals = [
            (rng.permutation(input_count)[:size] + 1) * rng.choice([-1, 1], size)
            for size in rng.integers(3, 9, product_count)
        ]
        source = Cover(tuple(tuple(each.tolist()) for each in literals), is_inverted, False)
        function = build_function(input_count, source.emit_nodes)
        cover = minimize_output(function, 999)
        assert len(cover.products) <= product_count
        assert np.array_equal(build_function(input_count, cover.emit_nodes)(x), function(x))


def test_a_large_covering_problem_gets_a_valid_cover():
    matrix = np.random.default_rng(0).random((150, 600)) < 0.02
    columns, is_minimum = solve_set_cover(matrix, np.ones(600, np.int64))
    assert matrix[:, columns].any(axis=1).all()
    assert not is_minimum


def compute_glue(x):
    a, b, c, d, e = x.T
    return np.column_stack([a & b | ~c, ~(a & ~b | c & d & e), a | ~a, a & ~a, ~e])


def test_equations_use_the_better_polarity(tmp_path):
    model = wl.learn(compute_glue, 5, names=[*"abcd", "e 1"], output_names=[*"uvwz", "p.oe"])
    expected = """u = a & b
    | !c
!v = a & !b
    | c & d & 'e 1'
w = 1
z = 0
p.oe = !'e 1'"""
    assert model.format_equations(form="sop") == expected
    model.save(tmp_path / "m.json")
    result = CliRunner().invoke(main, ["show", str(tmp_path / "m.json"), "--form", "sop"])
    assert result.stdout == f"{expected}\n"
    with pytest.raises(wl.InputError, match="form must be 'auto' or 'sop', not 'pos'"):
        model.format_equations(form="pos")


@pytest.mark.parametrize("suffix", ["pla", "eqn"])
def test_abc_reads_exports_with_any_names(tmp_path, suffix):
    names = ["1", "a*b + (c);\n.e", "INORDER", "d[3]", "!^~#=é"]
    model = wl.learn(compute_glue, 5, names=names, output_names=["d[3]", ".o", "0", "", "p.oe"])
    model.save(tmp_path / "m.json")
    for _ in range(2):
        arguments = ["export", str(tmp_path / "m.json"), str(tmp_path / f"copy.{suffix}")]
        assert CliRunner().invoke(main, arguments).exit_code == 0
    run_abc(f"read copy.{suffix}; strash; write_aiger -s copy.aig", cwd=tmp_path)
    copy = wl.read_circuit(tmp_path / "copy.aig")
    x = enumerate_inputs(5)
    assert np.array_equal(copy(x), compute_glue(x))
    assert wl.check(model, copy).verdict == "proven equal"


def test_a_wide_parity_is_refused_by_name(tmp_path):
    parity = build_function(40, lambda builder: builder.add_parity(builder.input_literals))
    model = wl.learn(parity, budget=3000)
    with pytest.raises(wl.InputError, match="output y has no small sum of products"):
        model.export(tmp_path / "copy.pla")
    assert not list(tmp_path.iterdir())


def test_dont_cares_forbidden_inputs_and_enables_simplify_the_predictor(tmp_path):
    path = tmp_path / "segment.pla"
    path.write_text(".i 3\n.o 1\n.ilb a b c\n.ob y\n110 1\n111 -\n001 1\n0-0 -\n.e\n")
    circuit = wl.read_circuit(path)
    models = {
        "y = a & b\n    | !a & !b": wl.learn(circuit),
        "y0 = x0 & x2": wl.learn(
            lambda x: x[:, 0] & ~x[:, 1] & x[:, 2], 3, forbid=[{0: 1, 1: 1}, {0: 0, 1: 0, 2: 0}]
        ),
        "p = x0\np.oe = x1 & x2": wl.learn(
            lambda x: np.column_stack([x.all(axis=1), x[:, 1] & x[:, 2]]),
            3,
            output_names=["p", "p.oe"],
        ),
    }
    for expected, model in models.items():
        model.save(tmp_path / "m.json")
        assert wl.load(tmp_path / "m.json").format_equations("sop") == expected
        assert model.exact
    assert models["p = x0\np.oe = x1 & x2"].predict([[1, 0, 0]]).tolist() == [[True, False]]


def test_the_how_to_shows_the_equations_that_it_gets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/copy-a-pal.md").read_text(encoding="utf-8")
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)))
    exec(blocks["python"], {})
    for command in blocks["sh"].replace("\\\n", "").splitlines():
        result = CliRunner().invoke(main, command.split()[1:])
    assert result.stdout == blocks["text"]


def test_real_outputs_keep_their_sums():
    model = wl.learn(lambda x: np.column_stack([x[:, 0] & x[:, 1], 2.5 * x[:, 0]]), 2)
    assert re.fullmatch(r"y0 = x0 & x1\ny1 = .*spin\(x0\)", model.format_equations("sop"), re.S)
