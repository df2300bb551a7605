"""Source maps, which lead from a built script back to the names and lines that were written."""
