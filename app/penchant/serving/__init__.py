"""From a request to an answer: the live version, the catalogue, and users folded in from SQL."""
