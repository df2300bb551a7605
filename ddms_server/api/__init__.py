"""The HTTP API. It translates requests to calls on the service, and decides nothing."""
