"""Fits one model to some ratings, with every setting given."""
