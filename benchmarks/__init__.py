"""Penchant and its peers, side by side in one run. docs/benchmarks.md has the method and the figures."""
