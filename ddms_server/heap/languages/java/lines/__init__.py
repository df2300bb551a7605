"""Finding a holder's lines in the class files of a JVM's program. `reader.py` has the outline."""
