"""Statistics on arrays. Nothing in this package knows about cases or DataFrames."""

lazy from .estimates import (
    compute_failure_rate_bound,
    compute_kappa,
    compute_mcnemar_p_value,
    compute_mean_interval,
    compute_pass_k,
    compute_wilson_interval,
    control_fdr,
    sample_posterior_rates,
)
lazy from .exact import BoolArray, FloatArray, IntArray, PassCounts, compute_fisher_p_value
lazy from .scores import ScoreCounts
lazy from .sequential import SequentialTest
