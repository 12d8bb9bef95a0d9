"""The sequence of flips (sets of negated inputs) that decoding queries."""

from dataclasses import dataclass

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.spectral.hashing.signs import span_subspaces
from walshlearn.spectral.hashing.subspace import SubspaceHash


@dataclass(frozen=True, kw_only=True)
class FlipScheduleConfig:
    """The numbers of flips of each kind.

    Attributes:
        extra_initial_groups: The group flips before any single flip, beyond half of the inputs.
        max_groups: Upper bound on all group flips.
        batch_growth_divisor: A batch has the flips so far over this, times the cost factor.
        min_batch_flips: Lower bound on that quotient.
    """

    extra_initial_groups: int = 8
    max_groups: int = 232
    batch_growth_divisor: int = 8
    min_batch_flips: int = 6


_CONFIG = FlipScheduleConfig()


class FlipSchedule:
    """Flips random groups, then each input alone, then more groups, then each input again.

    Args:
        rng: Draws the groups.
        input_count: The oracle's number of inputs.
        cost_factor: Scales the batch size. See `planning.compute_cost_factor`.
        expects_few_relevant: Whether to look for the relevant inputs before any flip.

    Attributes:
        input_indices: The inputs that are flipped. The caller may narrow them.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        input_count: int,
        cost_factor: int,
        expects_few_relevant: bool,
    ) -> None:
        self.input_indices = np.arange(input_count)
        self._rng = rng
        self._input_count = input_count
        self._cost_factor = cost_factor
        self._expects_few_relevant = expects_few_relevant
        self._flip_count = 0
        self._single_count = 0

    @property
    def avoidable_flips(self) -> int:
        """The flips that a search for the relevant inputs could save, if this is its time."""
        if self._expects_few_relevant and not self._flip_count:
            return _CONFIG.max_groups // 2
        if self._flip_count == self._initial_group_count == _CONFIG.max_groups:
            return len(self.input_indices) - self._flip_count
        return 0

    @property
    def _initial_group_count(self) -> int:
        return min(len(self.input_indices) // 2 + _CONFIG.extra_initial_groups, _CONFIG.max_groups)

    def generate_batch(self, max_flips: int, min_flips: int = 0) -> BoolArray:
        """Return the next flips, with True at [f, i] if flip f negates input i."""
        batch_size = max(self._flip_count // _CONFIG.batch_growth_divisor, _CONFIG.min_batch_flips)
        batch_size = min(max(self._cost_factor * batch_size, min_flips), max_flips)
        active_count = len(self.input_indices)
        is_first_cycle = self._single_count < active_count
        max_groups = self._initial_group_count if is_first_cycle else _CONFIG.max_groups
        remaining_groups = max_groups - (self._flip_count - self._single_count)
        flags = np.zeros((batch_size, self._input_count), np.bool_)
        if remaining_groups > 0:
            flags = flags[:remaining_groups]
            flags[:, self.input_indices] = self._rng.random((len(flags), active_count)) < 0.5
        else:
            flags = flags[: active_count - self._single_count % active_count]
            rows = np.arange(len(flags))
            flags[rows, self.input_indices[(self._single_count + rows) % active_count]] = True
            self._single_count += len(flags)
        self._flip_count += len(flags)
        return flags


def generate_flipped_inputs(
    subspace_hash: SubspaceHash, bases: IntArray, flags: BoolArray
) -> BitMatrix:
    """Return, for each flip f in turn, the rows that `bases[f]` spans, XORed with `flags[f]`."""
    codes = span_subspaces(bases)
    inputs = subspace_hash.generate_inputs(codes.ravel())
    empty_prefixes = BitMatrix.create_zeros(0, inputs.row_count)
    inputs.words ^= sampling.append_block_suffixes(empty_prefixes, flags, codes.shape[1]).words
    return inputs
