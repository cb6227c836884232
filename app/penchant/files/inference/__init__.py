"""Infers what a table holds: the field of each column, and how its numbers, times and features are written."""
