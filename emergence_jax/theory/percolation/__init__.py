"""Percolation on the bipartite graph of entities and properties (Lubana et al., 2024).

Numbers of definitions and equations are those of arXiv 2408.12578, sections 5 and 6 and appendix A.
"""

from emergence_jax.theory.percolation.analytic import Ensemble, percolation_threshold
from emergence_jax.theory.percolation.bond import (
    Percolation,
    bond_percolation,
    percolation_curve,
    random_subgraph,
)
from emergence_jax.theory.percolation.degrees import DegreeDistribution
from emergence_jax.theory.percolation.edge_list import read_edge_list
from emergence_jax.theory.percolation.graph import (
    BipartiteGraph,
    CompleteGraph,
    as_graph,
    concept_density_matrix,
)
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
    "CompleteGraph",
    "DegreeDistribution",
    "Ensemble",
    "Percolation",
    "as_graph",
    "bond_percolation",
    "cluster_curve",
    "concept_density_matrix",
    "concept_propagation_matrix",
    "connected_share",
    "connected_shares",
    "percolation_curve",
    "percolation_onset",
    "percolation_threshold",
    "propagation_order",
    "propagation_support",
    "random_subgraph",
    "read_edge_list",
]
