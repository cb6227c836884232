"""The signals that a ranking draws on: the user's history, item-item weights and item features."""
