"""All the SQL, and the folder of artifacts. Functions take a connection, and `Database` gives them a transaction."""
