"""Resynthesis, rewriting and pruning of netlists."""

import math
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.support import enumerate_inputs, require_dependency
from walshlearn.bits import sampling
from walshlearn.cli import main
from walshlearn.logic.circuit import AigBuilder
from walshlearn.netlist import optimization
from walshlearn.netlist.abc import find_abc
from walshlearn.netlist.proof import MiterSolver
from walshlearn.netlist.pruning import prune_circuit
from walshlearn.netlist.resynthesis.decomposition import WorkBudget
from walshlearn.netlist.resynthesis.outputs import resynthesize_circuit


def build_circuit(builder, literals):
    return builder.build_circuit([""] * builder.n, [""] * len(literals), literals)


def build_flat_circuit(outputs):
    """Return the Shannon expansion of each column of the truth table `outputs`."""
    builder = AigBuilder(len(outputs).bit_length() - 1)
    tables = [sum(int(bit) << row for row, bit in enumerate(column)) for column in outputs.T]
    return build_circuit(
        builder, [builder.add_truth_table(t, builder.input_literals) for t in tables]
    )


def evaluate_shared_logic(x):
    """Three outputs of 18 gates in all, two of which reuse the first."""
    request = (x[:, :4] & x[:, 4:8]).any(axis=1)
    return np.column_stack(
        [request, request ^ x[:, 8], np.where(request, x[:, 8], x[:, 9] & x[:, 0])]
    )


X = enumerate_inputs(10)
FLAT_CIRCUIT = build_flat_circuit(evaluate_shared_logic(X))


def resynthesize(circuit, work=1e6, seed=0):
    return resynthesize_circuit(circuit, WorkBudget(work, math.inf), seed)


def test_resynthesis_finds_the_shared_signal_and_repeats():
    rebuilt = resynthesize(FLAT_CIRCUIT)
    assert np.array_equal(rebuilt(X), FLAT_CIRCUIT(X))
    assert len(rebuilt.gates) <= 18 < len(FLAT_CIRCUIT.gates) / 4
    assert np.array_equal(resynthesize(FLAT_CIRCUIT).gates, rebuilt.gates)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("work", [0, 5e3, 2e5])
def test_resynthesis_keeps_random_functions_at_any_budget(seed, work):
    rng = np.random.default_rng(seed)
    builder = AigBuilder(8)
    literals = list(builder.input_literals)
    for _ in range(14):
        left, right, other = (rng.choice(literals, 3) ^ rng.integers(2, size=3)).tolist()
        literals.append(builder.add_mux(left, right, other))
    x = enumerate_inputs(8)
    expected = build_circuit(builder, [*literals[-3:], literals[-1] ^ 1, 0, 3])(x)
    circuit = build_flat_circuit(expected)
    rebuilt = resynthesize(circuit, work, seed)
    assert np.array_equal(rebuilt(x), expected)
    assert len(rebuilt.gates) <= len(circuit.gates)


def test_resynthesis_keeps_a_cube_that_simulation_never_meets():
    builder = AigBuilder(46)
    literals = builder.input_literals
    rare = builder.add_conjunction(each ^ each >> 1 & 1 for each in literals[10:])
    flat = builder.add_subcircuit(FLAT_CIRCUIT.gates, FLAT_CIRCUIT.outputs, literals[:10])
    circuit = build_circuit(builder, [builder.add_or(flat[1], rare)])
    rebuilt = resynthesize(circuit, 4e6)
    assert len(rebuilt.gates) < len(circuit.gates)
    (root,) = builder.add_subcircuit(rebuilt.gates, rebuilt.outputs, literals)
    difference = builder.add_parity((root, builder.add_or(flat[1], rare)))
    assert MiterSolver(46, builder.get_gates()).is_satisfiable(difference) is False


def test_abc_shrinks_a_circuit_and_a_wrong_alternative_is_dropped():
    require_dependency(find_abc(), "ABC")
    wrong = build_flat_circuit(X[:, :3])
    optimized = optimization.optimize_circuit(FLAT_CIRCUIT, "low", wrong)
    assert np.array_equal(optimized(X), FLAT_CIRCUIT(X))
    assert len(optimized.gates) < len(FLAT_CIRCUIT.gates) / 2


@pytest.mark.skipif(sys.platform == "win32", reason="the mock is a shell script")
@pytest.mark.parametrize("body", ["exit 1", "printf 'aig 10 10 0 3 0\\n2\\n4\\n6\\n' > out.aig"])
def test_a_failing_or_wrong_abc_gives_way_to_aigverse(tmp_path, monkeypatch, body):
    (path := tmp_path / "abc").write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    monkeypatch.setattr(optimization, "find_abc", lambda: path)
    optimized = optimization.optimize_circuit(FLAT_CIRCUIT, "low")
    assert np.array_equal(optimized(X), FLAT_CIRCUIT(X))
    assert len(optimized.gates) < len(FLAT_CIRCUIT.gates)


def test_export_says_how_to_get_abc_and_validates_the_effort(tmp_path, monkeypatch):
    monkeypatch.setattr("walshlearn.netlist.abc.find_abc", lambda: None)
    monkeypatch.setattr(optimization, "find_abc", lambda: None)
    table = np.random.default_rng(0).random(256) < 0.5
    model = wl.learn(lambda x: table[x @ (1 << np.arange(8))], 8)
    model.save(tmp_path / "m.json")
    arguments = ["export", str(tmp_path / "m.json"), str(tmp_path / "c.aig"), "--effort", "low"]
    assert "To get it: pip install pyosys" in CliRunner().invoke(main, arguments).stdout
    assert np.array_equal(wl.read_circuit(tmp_path / "c.aig")(enumerate_inputs(8))[:, 0], table)
    with pytest.raises(wl.InputError, match="effort must be 'low', 'medium' or 'high', not 3"):
        model.export(tmp_path / "c.aig", effort=3)


def test_pruning_removes_the_rarest_term_first():
    builder = AigBuilder(10)
    literals = builder.input_literals
    terms = [builder.add_conjunction(part) for part in (literals[:2], literals[2:])]
    circuit = build_circuit(builder, [builder.add_disjunction(terms)])
    inputs = sampling.enumerate_inputs(10, 1024)
    assert np.array_equal(prune_circuit(circuit, inputs, 4)(X)[:, 0], X[:, 0] & X[:, 1])
    for max_gates in (0, 7, 30):
        assert len(prune_circuit(FLAT_CIRCUIT, inputs, max_gates).gates) <= max_gates
