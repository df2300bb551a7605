"""What the nodes of a heap snapshot or a raw heap mean."""
