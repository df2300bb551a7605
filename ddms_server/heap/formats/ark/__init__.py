"""ArkCompiler's raw heaps. Every type number and offset comes from their metadata."""
