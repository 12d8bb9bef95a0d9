"""The tuning constants of the staged search."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class StageConfig:
    """The sizes of the stages.

    Attributes:
        initial_rows: The uniform rows of the first stage.
        initial_budget_divisor: Limits them to the remaining queries over this.
        rows_per_test_bin: A stage's uniform rows for each bin of one of its test's rounds.
        max_bins: Upper bound on the bins of a round.
        test_bin_budget_divisor: A test's rounds take at most the remaining queries over this.
        max_planned_growth: A test that should pass is run once it costs this many stages.
        max_round_multiplier: Limits a test's rounds, as a multiple of the usual number.
        enumeration_cost_ratio: Enumeration may cost this many times the search and the tests.
        test_budget_divisor: Limits those tests to the remaining queries over this.
        min_probe_bins: The bins of a first peeling round, if the limits allow.
        probe_budget_divisor: That round takes at most the remaining queries over this.
        max_idle_stages: The consecutive stages without a new query that end the search.
        max_rows_per_bin: With a full sample, the search ends at this many rows for each bin of
            the largest possible round.
    """

    initial_rows: int = 64
    initial_budget_divisor: int = 4
    rows_per_test_bin: int = 8
    max_bins: int = 2**23
    test_bin_budget_divisor: int = 3
    max_planned_growth: int = 3
    max_round_multiplier: int = 3
    enumeration_cost_ratio: int = 2
    test_budget_divisor: int = 5
    min_probe_bins: int = 32
    probe_budget_divisor: int = 4
    max_idle_stages: int = 8
    max_rows_per_bin: int = 64


@dataclass(frozen=True, kw_only=True)
class OutputSearchConfig:
    """The limits and thresholds of one output's search.

    Attributes:
        max_terms: The terms of one output, without a theta.
        max_theta_terms: The terms of one output, with a theta.
        max_table_terms: The terms of all outputs together, from a truth table.
        max_root_work: Terms times rows, in the screen of all low-degree terms of all outputs.
        max_heavy_bins: The heavy bins of all outputs together.
        max_heavy_bin_bits: One output's heavy bins times the inputs.
        min_heavy_bin_limit: Lower bound on the limit that those two give.
        min_coefficient_ratio: Terms under this times theta cost more time than they save queries.
        required_decoding_ratio: A heavy bin over this times theta must be decoded.
        max_offset_ratio: Outputs are assumed within this times theta of the observed range.
        training_tolerance: The RMS training residual, over the resolution, that counts as zero.
        test_tolerance: The same for a test residual.
        zero_tolerance: A weight under this times the resolution is not reported.
        min_z_score: Nor is one under this many standard errors, unless it is certified.
        boolean_weight_scale: An exact Boolean fit's weights are rounded to multiples of 1 / this.
        max_noise_ratio: A residual over this times the noise variance holds more terms.
        weak_term_z_score: A term under this many standard errors is weak.
        terms_per_weak_term: The spectrum decays if more than 1 in this many terms is weak.
        high_coverage_ratio: Forward selection has high coverage if the weight beyond it is under
            this times the weight that it has found or will find.
        high_coverage_rows_per_bin: The sample's rows for each bin of a peeling round. At lower
            coverage it is 1.
        high_coverage_budget_multiplier: Decoding's budget, as a multiple of the queries so far.
        sign_only_budget_multiplier: The same at lower coverage, if only the sign must be right.
        default_budget_multiplier: The same otherwise.
        min_decoded_snr: A decoded weight's square over a variance that is negligible for it.
        min_rows_per_decoded_term: Forward selection resumes only with this many rows a term.
        storage_limit_share: The share of `max_terms` at which the search ends.
        stall_variance_ratio: It stalls unless two stages cut the variance to this ratio.
    """

    max_terms: int = 2**12
    max_theta_terms: int = 2**18
    max_table_terms: int = 2**20
    max_root_work: int = 2**28
    max_heavy_bins: int = 2**13
    max_heavy_bin_bits: int = 2**22
    min_heavy_bin_limit: int = 64
    min_coefficient_ratio: float = 0.3
    required_decoding_ratio: float = 0.75
    max_offset_ratio: int = 2048
    training_tolerance: int = 4
    test_tolerance: int = 2
    zero_tolerance: float = 0.25
    min_z_score: int = 3
    boolean_weight_scale: int = 2**30
    max_noise_ratio: int = 2
    weak_term_z_score: int = 6
    terms_per_weak_term: int = 20
    high_coverage_ratio: float = 1.5
    high_coverage_rows_per_bin: int = 16
    high_coverage_budget_multiplier: int = 2
    sign_only_budget_multiplier: int = 8
    default_budget_multiplier: int = 32
    min_decoded_snr: int = 200
    min_rows_per_decoded_term: int = 3
    storage_limit_share: float = 0.95
    stall_variance_ratio: float = 0.95
