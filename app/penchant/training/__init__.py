"""From a snapshot of the database to a published version."""
