"""What requests and answers look like. The server, the commands and the client share these."""
