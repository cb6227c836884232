"""The parts of the ranker and of the list pipeline."""
