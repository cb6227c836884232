"""Scores items for a user, and finds the top k."""
