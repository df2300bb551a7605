"""The processes that the daemon knows, and what it asks of them."""
