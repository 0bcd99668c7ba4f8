"""Exact k-coverage (Chang et al.): the inputs that chains of substitutions reach from training.

`k_coverage` takes arrays of integers. `Analysis` takes words, and also explains and suggests.
"""

from emergence_jax.files.examples import Examples, read_examples
from emergence_jax.theory.coverage.analysis import Analysis
from emergence_jax.theory.coverage.graph import Coverage, k_coverage
from emergence_jax.theory.coverage.limits import within_limit

__all__ = ["Analysis", "Coverage", "Examples", "k_coverage", "read_examples", "within_limit"]
