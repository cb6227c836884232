"""The sources of a list: the user's own history, item-item weights, the sequence model, trends and features."""
