"""A whole training run: the search over settings, calibration, and the gate."""
