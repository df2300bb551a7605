"""For each runtime: where paths begin, and which references are followed last."""
