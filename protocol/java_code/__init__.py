"""Reading a JVM's code: jars, class files and instructions.

A program has thousands of classes, so these use `struct`: construct would take seconds.
"""
