"""What synthesis knows before its first query: an earlier model's logic, and the user's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from walshlearn.bits.matrix import BitMatrix
from walshlearn.synthesis.learner import Hypothesis


@dataclass(frozen=True, kw_only=True)
class WarmStart:
    """By default, nothing is known.

    Attributes:
        hypotheses: The first hypothesis of some outputs, by output index. No learner runs on such
            an output until a test refutes it.
        examples: Inputs that every equivalence query tests, and that every learner sees.
    """

    hypotheses: Mapping[int, Hypothesis] = field(default_factory=dict)
    examples: BitMatrix | None = None
