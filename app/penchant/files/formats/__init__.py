"""File formats: reads bytes into a table of text, and writes frames as bytes."""
