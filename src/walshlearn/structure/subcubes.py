"""Subcubes of the input space, and uniform samples that nested subcubes share."""

from dataclasses import dataclass

import numpy as np

from walshlearn.structure.context import Context
from walshlearn.structure.queries import Bools, Examples, Task

SAMPLE_SIZE = 40
"""Uniform examples per subcube. A wrong literal fits them with probability 2**-40."""


@dataclass(frozen=True)
class Subcube:
    """The inputs that agree with every (input index, value) pair of `literals`."""

    literals: frozenset[tuple[int, bool]] = frozenset()

    @property
    def fixed_indices(self) -> list[int]:
        return sorted(index for index, _ in self.literals)

    def fix_input(self, index: int, value: bool) -> Subcube:
        """Return the subcube in which input `index` has `value`, whether or not it was free."""
        return Subcube(self.literals - {(index, not value)} | {(index, value)})

    def contains_rows(self, inputs: Bools) -> Bools:
        """Return, for each row of `inputs`, whether it is in the subcube."""
        values = np.array([value for _, value in sorted(self.literals)], np.bool_)
        return np.asarray((inputs[:, self.fixed_indices] == values).all(axis=1))

    def project_rows(self, inputs: Bools) -> Bools:
        """Return a copy of `inputs` with the fixed inputs overwritten."""
        projected = inputs.copy()
        for index, value in self.literals:
            projected[..., index] = value
        return projected


class SubcubeSampler:
    """Draw uniform examples from subcubes, and reuse those drawn from enclosing subcubes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._samples: list[tuple[Subcube, Bools]] = []

    def draw_inputs(self, subcube: Subcube, *shape: int) -> Bools:
        """Return fresh uniform inputs of `subcube`, of shape (*shape, input_count)."""
        size = (*shape, self.context.cache.input_count)
        return subcube.project_rows(self.context.rng.integers(2, size=size, dtype=np.bool_))

    def sample_examples(self, subcube: Subcube, row_count: int = SAMPLE_SIZE) -> Task[Examples]:
        """Return `row_count` uniform examples of `subcube`, the same ones on every call."""
        batches = [
            inputs[subcube.contains_rows(inputs)]
            for source, inputs in self._samples
            if source.literals <= subcube.literals
        ]
        if (missing_count := row_count - sum(map(len, batches))) > 0:
            batches.append(self.draw_inputs(subcube, missing_count))
            yield from self.context.cache.query_batch(batches[-1])
            self._samples.append((subcube, batches[-1]))
        inputs = np.concatenate(batches)[:row_count]
        return Examples(inputs, (yield from self.context.cache.query_batch(inputs)))

    def get_free_indices(self, subcube: Subcube) -> list[int]:
        """Return the indices of the inputs that `subcube` does not fix."""
        return sorted(set(range(self.context.cache.input_count)) - set(subcube.fixed_indices))

    def query_flips(self, bases: Bools, indices: list[int]) -> Task[Bools]:
        """Return the outputs, of shape (bases, indices, outputs), with one input flipped."""
        inputs = np.repeat(bases[:, None], len(indices), axis=1)
        inputs[:, np.arange(len(indices)), indices] ^= True
        return (yield from self.context.cache.query_batch(inputs))
