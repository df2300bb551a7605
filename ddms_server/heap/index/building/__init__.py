"""Making the index's parts. These modules load numba, and so are imported only for a build."""
