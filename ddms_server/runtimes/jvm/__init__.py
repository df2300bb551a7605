"""A stock JVM, through JDWP alone: library methods are invoked on a thread of our own."""
