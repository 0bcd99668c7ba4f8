"""Percolation on the bipartite graph of entities and properties (Lubana et al., 2024).

Numbers of definitions and equations are those of arXiv 2408.12578, sections 5 and 6 and appendix A.
"""

from emergence_jax.theory.percolation.graph import BipartiteGraph, as_graph, concept_density_matrix
from emergence_jax.theory.percolation.newman_ziff import (
    ClusterCurve,
    cluster_curve,
    percolation_onset,
)
from emergence_jax.theory.percolation.propagation import (
    concept_propagation_matrix,
    connected_share,
    connected_shares,
    propagation_order,
    propagation_support,
)

__all__ = [
    "BipartiteGraph",
    "ClusterCurve",
    "as_graph",
    "cluster_curve",
    "concept_density_matrix",
    "concept_propagation_matrix",
    "connected_share",
    "connected_shares",
    "percolation_onset",
    "propagation_order",
    "propagation_support",
]
