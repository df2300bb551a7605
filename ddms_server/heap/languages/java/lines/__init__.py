"""Finding a holder's lines in the class files of a JVM's program. `reader.py` has the outline.

Class files are there when the source is not, and are alike for Java, Kotlin and Scala. The reader
of them is our own, so that analysis needs no Java.
"""
