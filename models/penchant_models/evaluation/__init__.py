"""The validation split, and the metrics that are measured on it."""
