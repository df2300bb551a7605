"""Writing HPROF."""
