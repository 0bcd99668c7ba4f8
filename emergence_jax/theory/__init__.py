"""Percolation, k-coverage and fits, in NumPy and SciPy. Nothing here imports JAX."""
