"""JavaScript heaps in the shape of a `.heapsnapshot`, whichever file they come from."""
