"""Finding the class files that a JVM ran, and their sources, and proving that they are those."""
