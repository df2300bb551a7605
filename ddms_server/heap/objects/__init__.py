"""One object at a time, read lazily, and what each runtime means by it."""
