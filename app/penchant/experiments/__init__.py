"""Scenarios as lists use them, the recording of what they show, and experiments' verdicts."""
