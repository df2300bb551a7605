"""`Client` and `AsyncClient`, over the HTTP API."""
