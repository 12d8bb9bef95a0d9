"""Runs the examples of the manual's pages. As a script, it runs them all with this interpreter."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
from matplotlib import pyplot

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a board, or have tests of their own: tests/package.sh and test_experiments.py.
SKIPPED_COMMANDS = re.compile(r"^(make |pip |.*--serial |walshlearn reproduce).*$", re.MULTILINE)


def run_examples(page, directory):
    """Run the Python and shell blocks of `page` in order, in the empty `directory`."""
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    (directory / "examples").symlink_to(ROOT / "examples")
    matplotlib.use("agg")
    text = page.read_text(encoding="utf-8")
    with contextlib.chdir(directory):
        for language, example in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(example, {})
            else:
                script = SKIPPED_COMMANDS.sub("", example)
                subprocess.run(["sh", "-ec", script], check=True, env=environment)
    pyplot.close("all")


if __name__ == "__main__":
    for page in PAGES:
        print(page.name, file=sys.stderr)
        with tempfile.TemporaryDirectory() as directory:
            run_examples(page, Path(directory))
