"""Writing a dump out for other tools, whole or redacted."""
