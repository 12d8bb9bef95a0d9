"""Random PALs, from a binary dump to sums of products, with ABC's proof of each export."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

import walshlearn as wl
from benchmarks.continuation import is_proven_by_abc
from benchmarks.measure import print_header, print_result, print_row
from walshlearn.core.ports import generate_names
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.two_level.cover import Cover

PAL_COUNT = 50
INPUT_COUNT = 16
PIN_COUNT = 8
MAX_PRODUCTS = 8
MIN_LITERALS = 2


def sample_pin(rng):
    """Return a sum of 1 to 8 products of 2 to 16 literals each, active high or low."""
    sizes = rng.integers(MIN_LITERALS, INPUT_COUNT + 1, rng.integers(1, MAX_PRODUCTS + 1))
    products = (
        (rng.permutation(INPUT_COUNT)[:size] + 1) * rng.choice([-1, 1], size) for size in sizes
    )
    is_inverted = bool(rng.integers(2))
    return Cover(tuple(tuple(each.tolist()) for each in products), is_inverted, is_minimum=False)


def count_products(equations):
    """Return the number of products in each equation."""
    counts = []
    for line in equations.splitlines():
        if line.startswith("    |"):
            counts[-1] += 1
        elif not line.startswith("#"):
            counts.append(1)
    return counts


def measure_pal(seed, directory):
    """Print one PAL's row. Return its numbers of good pins and of proven exports."""
    rng = np.random.default_rng(seed)
    pins = [sample_pin(rng) for _ in range(PIN_COUNT)]
    builder = AigBuilder(INPUT_COUNT)
    names = generate_names("x", INPUT_COUNT), generate_names("y", PIN_COUNT)
    source = builder.build_circuit(*names, [pin.emit_nodes(builder) for pin in pins])
    addresses = np.arange(2**INPUT_COUNT)[:, None] >> np.arange(INPUT_COUNT) & 1
    np.packbits(source(addresses), axis=1, bitorder="little").tofile(directory / "pal.bin")
    start_time = process_time()
    model = wl.learn(wl.read_dump(directory / "pal.bin"))
    counts = count_products(model.format_equations(form="sop"))
    seconds = process_time() - start_time
    source_counts = [len(pin.products) for pin in pins]
    good_count = sum(
        output.exact and count <= source_count
        for output, count, source_count in zip(model.outputs, counts, source_counts, strict=True)
    )
    proven_count = 0
    for path in (directory / "copy.pla", directory / "copy.eqn"):
        model.export(path)
        proven_count += is_proven_by_abc(source, path)
    print_row(seed, sum(source_counts), sum(counts), good_count, proven_count, f"{seconds:.2f}")
    return good_count, proven_count


def main(only=()):
    seeds = list(map(int, only)) or range(PAL_COUNT)
    print_header(
        *("seed", "source products", "products", "pins exact and no larger", "exports proven"),
        "CPU seconds to equations",
    )
    with TemporaryDirectory() as directory:
        totals = np.sum([measure_pal(seed, Path(directory)) for seed in seeds], axis=0)
    print()
    print_header("measure", "result", "target")
    targets = {"pins exact and no larger": PIN_COUNT * len(seeds), "exports proven": 2 * len(seeds)}
    for (description, target), total in zip(targets.items(), totals, strict=True):
        print_result(description, total, target, total == target)
