"""Each controller is learned and exported by the command line, and its netlist is verified.

It is learned twice: with a time limit, and with no option. `--only` accepts datapaths too.
"""

import csv
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import walshlearn as wl
from benchmarks.measure import print_header, print_row
from walshlearn.bits import sampling
from walshlearn.formats.writers import get_writer

CIRCUITS = Path("../shared/circuits")
TEST_COUNT = 100_000
TIME_LIMIT = 120
MIN_MATCH_RATE = 0.9999
PROOF_TIMEOUT_SECONDS = 20
OUTPUTS_PER_PROOF = 32


@dataclass(kw_only=True)
class Result:
    """One run's measurements. `match_rate` is the lower of those on uniform and mixed tests."""

    match_rate: float
    proven_count: int
    gate_count: int
    query_count: int
    learn_seconds: float
    export_seconds: float
    gigabytes: float


def run_cli(*arguments):
    """Run `walshlearn`, and return its JSON output, its seconds and its peak memory in GB."""
    command = [sys.executable, "-m", "walshlearn", *map(str, arguments)]
    start_time = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    return json.loads(output), perf_counter() - start_time, usage.ru_maxrss / 2**20


def shuffle_inputs(circuit, seed):
    order = np.random.default_rng(seed).permutation(circuit.n)
    literals = np.arange(2 * (circuit.n + 1 + len(circuit.gates)))
    literals[2 : 2 * circuit.n + 2] = (2 * order[:, None] + [2, 3]).ravel()
    return replace(circuit, gates=literals[circuit.gates], outputs=literals[circuit.outputs])


def count_proven_outputs(directory, output_indices):
    """Return how many of `output_indices` ABC proves equal in original.aig and copy.aig."""

    def prove_range(start, count):
        script = f"miter -n -m original.aig copy.aig; cone -a -O {start} -R {count}; orpos; iprove"
        try:
            process = subprocess.run(
                ["berkeley-abc", "-c", script],
                cwd=directory,
                capture_output=True,
                text=True,
                timeout=PROOF_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
        return "UNSATISFIABLE" in process.stdout

    def count_by_bisection(indices):
        is_contiguous = indices[-1] - indices[0] + 1 == len(indices)
        if is_contiguous and prove_range(indices[0], len(indices)):
            return len(indices)
        if len(indices) == 1:
            return 0
        middle = len(indices) // 2
        return count_by_bisection(indices[:middle]) + count_by_bisection(indices[middle:])

    with ThreadPoolExecutor(2) as pool:
        chunks = batched(output_indices, OUTPUTS_PER_PROOF, strict=False)
        return sum(pool.map(count_by_bisection, chunks))


def compare_circuits(original, copy):
    """Return the uniform and skewed match rates, and the outputs that never differed."""
    rng = np.random.default_rng(99)
    match_rates = []
    has_error = np.zeros(len(original.outputs), bool)
    for sample_inputs in (sampling.sample_uniform, sampling.sample_skewed):
        inputs = sample_inputs(rng, original.n, TEST_COUNT)
        differences = copy.simulate(inputs).words ^ original.simulate(inputs).words
        error_count = np.bitwise_count(np.bitwise_or.reduce(differences)).sum()
        match_rates.append(1 - error_count / TEST_COUNT)
        has_error |= differences.any(axis=1)
    return match_rates, np.flatnonzero(~has_error).tolist()


def measure_run(original, learn_arguments, effort):
    """Learn `original` with `learn_arguments`, export it at `effort`, and return the `Result`."""
    with TemporaryDirectory() as directory:
        original_path = Path(directory, "original.aig")
        model_path = Path(directory, "model.json")
        copy_path = Path(directory, "copy.aig")
        original_path.write_bytes(get_writer(original_path)(original, "original", []))
        summary, learn_seconds, learn_memory = run_cli(
            "learn", original_path, *learn_arguments, "-o", model_path, "--json"
        )
        _, export_seconds, export_memory = run_cli(
            "export", model_path, copy_path, "--effort", effort, "--json"
        )
        copy = wl.read_circuit(copy_path)
        match_rates, matching_outputs = compare_circuits(original, copy)
        return Result(
            match_rate=min(match_rates),
            proven_count=count_proven_outputs(directory, matching_outputs),
            gate_count=len(copy.gates),
            query_count=summary["queries"],
            learn_seconds=learn_seconds,
            export_seconds=export_seconds,
            gigabytes=max(learn_memory, export_memory),
        )


def select_manifest_rows(names):
    """Return the manifest's rows for `names`, or for all controllers if there are none."""
    with (CIRCUITS / "MANIFEST.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    if not names:
        return [row for row in rows if row["file"].startswith("controllers")]
    rows = [row for row in rows if not row["file"].startswith("formats")]
    return [row for row in rows if Path(row["file"]).stem in names]


def main(only=(), shuffle=None):
    print_header(
        *("circuit", "match", "proven", "AND gates (original)", "ratio", "queries"),
        *("learn seconds", "export seconds", "GB", "default: queries", "default: proven"),
    )
    gate_ratios = []
    default_query_counts = []
    match_count = 0
    for row in select_manifest_rows(only):
        path = CIRCUITS / row["file"]
        original = wl.read_circuit(path)
        if shuffle is not None:
            original = shuffle_inputs(original, shuffle)
        limited = measure_run(original, ("--time-limit", TIME_LIMIT), "medium")
        default = measure_run(original, (), "low")
        original_gate_count = int(row["and_gates"])
        gate_ratios.append(limited.gate_count / original_gate_count)
        default_query_counts.append(default.query_count)
        match_count += limited.match_rate >= MIN_MATCH_RATE
        print_row(
            path.stem,
            f"{100 * limited.match_rate:.6g}%",
            f"{limited.proven_count}/{len(original.outputs)}",
            f"{limited.gate_count:,} ({original_gate_count:,})",
            f"{gate_ratios[-1]:.2f}",
            f"{limited.query_count / 1e6:.3g}M",
            f"{limited.learn_seconds:.1f}",
            f"{limited.export_seconds:.1f}",
            f"{limited.gigabytes:.2f}",
            f"{default.query_count / 1e6:.3g}M",
            f"{default.proven_count}/{len(original.outputs)}",
        )
    print(
        f"\n{match_count} of {len(gate_ratios)} match. The ratios have a geometric mean of "
        f"{geometric_mean(gate_ratios):.2f}, and a maximum of {max(gate_ratios):.2f}. "
        f"The median default run takes {median(default_query_counts) / 1e6:.3g}M queries."
    )
