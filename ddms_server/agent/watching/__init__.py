"""Seeing which lines of the program add to a holder, and which remove from it."""
