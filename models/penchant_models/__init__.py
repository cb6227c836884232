"""Rating models and a top-N ranker: arrays in, arrays out."""
