"""A laboratory's loop of `ask` and `tell`, in which commands get SIGKILL at random moments.

Each command is a fork of a process that has already imported the library, so that the signal
arrives during the command's own work. `run_killed_loop` starts that process.
"""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import walshlearn as wl
from tests.support import ROOT
from walshlearn.cli import main

INPUT_COUNT = 13
FAILURE_RATE = 0.05
KILL_PROBABILITY = 0.7
SHEETS_PER_BATCH = 2


class CommandRunner:
    """Repeats each command until it is not killed, as a user would."""

    def __init__(self, rng):
        self.kill_count = 0
        self._rng = rng
        self._seconds = {}

    def run_command(self, *arguments):
        """Return the standard output of the first attempt that ends by itself."""
        name = arguments[0]
        while True:
            start_time = time.perf_counter()
            if not (process_id := os.fork()):
                run_in_child(arguments)
            if name in self._seconds and self._rng.random() < KILL_PROBABILITY:
                time.sleep(self._rng.random() * self._seconds[name])
                os.kill(process_id, signal.SIGKILL)
            exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
            if exit_code != -signal.SIGKILL:
                assert exit_code == 0, Path("stderr").read_text()
                self._seconds[name] = time.perf_counter() - start_time
                return Path("stdout").read_text()
            self.kill_count += 1


def run_in_child(arguments):
    exit_code = 1
    try:
        with Path("stdout").open("w") as sys.stdout, Path("stderr").open("w") as sys.stderr:
            exit_code = main(list(map(str, arguments)), standalone_mode=False) or 0
    finally:
        os._exit(exit_code)


def list_results(x, y):
    return [(*row, value) for row, value in zip(x.tolist(), y.tolist(), strict=True)]


def measure_plates(seed, budget, batch_size):
    """Measure every batch in the working directory, and compare the journal with the results."""
    rng = np.random.default_rng(seed)
    # Loads the kernels before any fork.
    session = wl.Session(INPUT_COUNT, batch_size=batch_size)
    session.tell_outputs(session.ask_inputs(), np.ones(batch_size))
    runner = CommandRunner(rng)
    options = "--inputs", INPUT_COUNT, "--budget", budget, "--batch-size", batch_size
    measured = []
    while True:
        header, *rows = csv.reader(runner.run_command("ask", "j", *options).splitlines())
        if not rows:
            break
        x = rng.permutation(np.array(rows, int))
        y = x[:, 0] + 2 * x[:, 1] * x[:, 2] + rng.normal(0, 0.1, len(x))
        y[rng.random(len(y)) < FAILURE_RATE] = np.nan
        batch = list_results(x, y)
        measured += batch
        for part in range(SHEETS_PER_BATCH):
            with Path("plate.csv").open("w", newline="") as file:
                csv.writer(file).writerows([[*header, "y"], *batch[part::SHEETS_PER_BATCH]])
            runner.run_command("tell", "j", "plate.csv")
    stored = list_results(*wl.Session(journal="j").get_results()[:2])
    successes = {row for row in measured if not np.isnan(row[-1])}
    return {
        "killed": runner.kill_count,
        "measured": len(measured),
        "lost": len(successes.difference(stored)),
        "duplicated": len(stored) - len(successes.intersection(stored)),
        "remeasured": len(measured) - len({row[:-1] for row in measured}),
    }


def run_killed_loop(seed, budget, batch_size):
    """Return the counts of `measure_plates`, from a new process that has only one thread."""
    command = [sys.executable, "-m", __name__, *map(str, (seed, budget, batch_size))]
    thread_counts = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | thread_counts))


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        print(json.dumps(measure_plates(*map(int, sys.argv[1:]))))
