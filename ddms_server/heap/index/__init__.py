"""Plain arrays about every object: columns, references, dominators and routes."""
