"""Reading HPROF: `records` and `classes` describe the file, and `reader` makes a graph of it."""
