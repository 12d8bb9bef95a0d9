"""Continuing from a model: rare outputs from one example each, and a second budget on a circuit."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import walshlearn as wl
from benchmarks.circuits import compare_circuits
from benchmarks.measure import print_header, print_row
from walshlearn.formats.writers import get_writer

SHARED = Path("../shared")
SEED_COUNT = 3
DECODER_BUDGET = 5000
CIRCUIT_BUDGET = 100_000
# For each chip select of addr24 that random inputs rarely reach, one address and its `rw`.
FIELD_FAILURES = {"vram_n": (0xC01234, 1), "uart_n": (0xA13047, 1), "wdog_n": (0x5A300C, 0)}


def is_proven_by_abc(circuit, export_path):
    """Return whether ABC proves the file at `export_path` equal to `circuit`."""
    path = export_path.with_name("original.blif")
    path.write_bytes(get_writer(path)(circuit, "original", []))
    command = ["berkeley-abc", "-c", f"cec {path.name} {export_path.name}"]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=True)
    return "Networks are equivalent" in process.stdout


def encode_bus_cycle(input_names, address, rw):
    values = {f"a[{bit}]": address >> bit & 1 for bit in range(24)} | {"as_n": 0, "rw": rw}
    return [values[name] for name in input_names]


def measure_decoder(seeds):
    circuit = wl.read_circuit(SHARED / "designs/addr24.v")
    names = {"names": circuit.input_names, "output_names": circuit.output_names}
    print_header("seed", "examples", "further queries", "proven by ABC")
    for seed in seeds:
        # A plain function has the query cost of a slow device.
        first = wl.learn(circuit.__call__, circuit.n, budget=DECODER_BUDGET, seed=seed, **names)
        examples = [
            encode_bus_cycle(circuit.input_names, *cycle)
            for name, cycle in FIELD_FAILURES.items()
            if not wl.check(first[name], circuit)
        ]
        model = wl.learn(
            circuit.__call__, initial_model=first, examples=examples or None, budget=DECODER_BUDGET
        )
        with TemporaryDirectory() as directory:
            path = Path(directory, "copy.blif")
            path.write_bytes(get_writer(path)(model.netlist(), "copy", []))
            print_row(seed, len(examples), model.queries, is_proven_by_abc(circuit, path))


def measure_second_budget(seeds):
    circuit = wl.read_circuit(SHARED / "circuits/controllers/rot.blif")
    print_header("seed", "100,000", "continued by 100,000", "200,000")
    for seed in seeds:
        first = wl.learn(circuit, budget=CIRCUIT_BUDGET, seed=seed)
        continued = wl.learn(circuit, initial_model=first, budget=CIRCUIT_BUDGET, seed=seed)
        single = wl.learn(circuit, budget=2 * CIRCUIT_BUDGET, seed=seed)
        rates = [
            compare_circuits(circuit, each.netlist())[0] for each in (first, continued, single)
        ]
        print_row(seed, *(f"{uniform:.2%} ({skewed:.2%} mixed)" for uniform, skewed in rates))


def main(only=()):
    for name, measure in {"addr24": measure_decoder, "rot": measure_second_budget}.items():
        if not only or name in only:
            measure(range(SEED_COUNT))
            print()
