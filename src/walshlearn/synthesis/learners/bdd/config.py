"""The tuning constants of the BDD learner."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SizeLimit:
    """A limit of `factor` times a reference node count, plus `margin`."""

    factor: float
    margin: int

    def compute_limit(self, node_count: int) -> float:
        """Return the limit for the reference `node_count`."""
        return self.factor * node_count + self.margin


@dataclass(frozen=True, kw_only=True)
class BddLearnerConfig:
    """Limits on the BDD's growth, its distinguishing suffixes and its tests.

    Attributes:
        max_enumerated_inputs: A support up to this size is active from the start. A larger one
            starts with half this many active inputs.
        max_probes: Counterexamples at which every inactive input is flipped.
        mutants_per_cube: Tests for each cube in the learner's own equivalence query.
        alignment_rows: Rows on which inputs are matched with those of a similar output, or 0.
        max_probe_bits: Upper bound on the size of those flipped rows.
        max_nodes: The learner fails on a larger BDD.
        sifting_limit: Growth beyond this, relative to the sifted size, shows a poor order.
        guide_limit: On a BDD in a similar output's order, relative to that output's BDD.
        guide_advantage: A BDD beyond this, relative to a similar output's, tries that order.
        guide_support_ratio: So does a converged one, if the other has this multiple of its inputs.
        activation_limit: On a BDD with more active inputs, relative to the one before.
        initial_activation_count: Inputs that are activated at once, at first.
        max_activation_count: Upper bound on that number.
        activation_backoff: Divides the inputs to activate after the BDD exceeds its limit.
        initial_random_suffixes: Uniform suffixes that a start adds.
        min_guide_suffixes: Lower bound on the suffixes from a similar output's boundary.
        min_added_suffixes: Lower bound on the limit of counterexamples that one rebuild adds.
        pruning_threshold: With more suffixes than this, a rebuild drops those it did not need.
        recent_suffixes: The newest suffixes, which are never dropped.
        reordering_suffix_margin: A new order adds as many suffixes as its width, plus this.
        max_reordering_suffixes: Upper bound on that number.
        min_test_cubes: Lower bound on the boundary cubes in an equivalence query.
        max_test_cubes: Upper bound on them. Between the bounds there is one for each node.
        min_counterexamples: Lower bound on the limit of counterexamples that it returns.
    """

    max_enumerated_inputs: int
    max_probes: int
    mutants_per_cube: int
    alignment_rows: int
    max_probe_bits: int = 2**26
    max_nodes: int = 100_000
    sifting_limit: SizeLimit = SizeLimit(factor=1.5, margin=100)
    guide_limit: SizeLimit = SizeLimit(factor=4, margin=1000)
    guide_advantage: SizeLimit = SizeLimit(factor=2, margin=1000)
    guide_support_ratio: float = 1.25
    activation_limit: SizeLimit = SizeLimit(factor=6, margin=2000)
    initial_activation_count: int = 4
    max_activation_count: int = 64
    activation_backoff: int = 3
    initial_random_suffixes: int = 63
    min_guide_suffixes: int = 64
    min_added_suffixes: int = 32
    pruning_threshold: int = 128
    recent_suffixes: int = 32
    reordering_suffix_margin: int = 32
    max_reordering_suffixes: int = 1024
    min_test_cubes: int = 96
    max_test_cubes: int = 1024
    min_counterexamples: int = 64


LOW_COST_CONFIG = BddLearnerConfig(
    max_enumerated_inputs=15, max_probes=32, mutants_per_cube=64, alignment_rows=512
)
HIGH_COST_CONFIG = BddLearnerConfig(
    max_enumerated_inputs=8, max_probes=2, mutants_per_cube=2, alignment_rows=0
)
