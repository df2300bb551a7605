"""Leaks in real libraries, each with its cure, and the means to score ddms on them."""
