"""All the SQL. Functions take a connection, and `Database` gives them a transaction."""
