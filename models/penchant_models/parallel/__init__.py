"""Runs work on threads or on a cluster, over partitioned ratings."""
