"""The lines of a Python program that add to a holder, and that remove from it."""
