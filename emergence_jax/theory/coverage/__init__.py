"""Exact k-coverage (Chang et al.): the inputs that chains of substitutions reach from training."""

from emergence_jax.theory.coverage.graph import Coverage, k_coverage
from emergence_jax.theory.coverage.limits import within_limit

__all__ = ["Coverage", "k_coverage", "within_limit"]
