"""Dumps that nobody has to ask for, and what is done with them."""
