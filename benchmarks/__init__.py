"""The product against the best that one could do otherwise. Start with `python -m benchmarks.run`."""
