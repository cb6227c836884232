"""PMF and constrained PMF, fitted by SGD."""
