"""How much work the optimization of a netlist gets."""

from dataclasses import dataclass
from typing import Literal

type Effort = Literal["low", "medium", "high"]


@dataclass(frozen=True, kw_only=True)
class EffortConfig:
    """The limits of one effort. Work is counted, in about microseconds, so that results repeat.

    Attributes:
        timeout: Seconds in all. It is a backstop for a slow or busy machine.
        resynthesis_count: The number of times that the circuit is rebuilt and rewritten.
        resynthesis_work: Limit on the work of one resynthesis.
        rewriting_work: Limit on the work of one rewriting.
        gate_work: Limit on the work of either, for each gate.
    """

    timeout: float
    resynthesis_count: int
    resynthesis_work: float
    rewriting_work: float
    gate_work: float


EFFORTS: dict[Effort, EffortConfig] = {
    "low": EffortConfig(
        timeout=50, resynthesis_count=0, resynthesis_work=0, rewriting_work=10e6, gate_work=3e3
    ),
    "medium": EffortConfig(
        timeout=50, resynthesis_count=1, resynthesis_work=20e6, rewriting_work=15e6, gate_work=8e3
    ),
    "high": EffortConfig(
        timeout=600, resynthesis_count=4, resynthesis_work=60e6, rewriting_work=60e6, gate_work=5e4
    ),
}
MIN_RESTRUCTURED_GATES = 64
"""A smaller circuit gains too little to pay for ABC and resynthesis, unless the effort is high."""
