"""The product against the best alternatives. Start with `python -m benchmarks.run`."""
