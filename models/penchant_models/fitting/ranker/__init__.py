"""Fits the ranker's item-item weights and blend weights."""
