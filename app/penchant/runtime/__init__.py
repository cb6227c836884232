"""Runs the processes: the web server, and the training worker beside it."""
