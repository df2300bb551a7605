"""The lines of a Python program that add to a holder, and that remove from it.

They are read in its source, since its bytecode may be of a later Python than ours.
"""
