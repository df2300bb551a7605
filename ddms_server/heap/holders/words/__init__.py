"""For each runtime: what the steps of a path are called."""
