"""One member: its settings, state, step and evaluation. Pure functions, no I/O."""
