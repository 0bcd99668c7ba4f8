"""Train many small models at once, and set what they learn beside what their data predicts."""

__version__ = "0.1.0"
