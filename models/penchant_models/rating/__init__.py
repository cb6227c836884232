"""A fitted rating model: fold-in, predictions and intervals."""
