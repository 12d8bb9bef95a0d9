"""python -m tests.fuzzing READER [libFuzzer's options]. It runs for ten minutes, with atheris."""

import random
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

SOURCE_ROOT = Path(__file__).parents[2] / "src"
# Numba cannot compile instrumented code.
KERNEL_MODULES = [
    ".".join(path.relative_to(SOURCE_ROOT).with_suffix("").parts)
    for path in SOURCE_ROOT.rglob("*.py")
    if re.search(r"^@(compile_|register_jitable)|from numba", path.read_text(), re.MULTILINE)
]

with atheris.instrument_imports(include=["walshlearn"], exclude=KERNEL_MODULES):
    import walshlearn.api.session
    import walshlearn.formats.circuits
    import walshlearn.formats.tables
    import walshlearn.model.model  # noqa: F401
    from tests.fuzzing.mutations import mutate_bytes
    from tests.fuzzing.readers import check_reader
    from tests.fuzzing.samples import load_samples


def main(reader, *options):
    def mutate_input(data, max_size, seed):
        return mutate_bytes(
            random.Random(seed), reader, data, lambda *_: atheris.Mutate(data, max_size)
        )[:max_size]

    Path("build").mkdir(exist_ok=True)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "corpus").mkdir()
        for index, sample in enumerate(load_samples(reader)):
            check_reader(reader, directory, sample)
            (directory / "corpus" / str(index)).write_bytes(sample)
        limits = "-max_total_time=600", "-timeout=30", f"-artifact_prefix=build/{reader}-"
        atheris.Setup(
            [sys.argv[0], str(directory / "corpus"), *limits, *options],
            lambda data: check_reader(reader, directory, data),
            custom_mutator=mutate_input,
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
