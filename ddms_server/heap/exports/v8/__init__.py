"""Writing a `.heapsnapshot`."""
