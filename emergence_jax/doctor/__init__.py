"""`emergence doctor`: whether a machine computes right, and how fast it trains."""
