"""Fits the ranker's sources and its network."""
