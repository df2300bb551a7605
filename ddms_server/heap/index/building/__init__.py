"""Making the index's parts. These modules load LLVM, and so are imported only for a build."""
