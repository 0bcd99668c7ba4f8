"""The run folder on disk. Nothing here imports JAX, and nothing in a run is code."""
