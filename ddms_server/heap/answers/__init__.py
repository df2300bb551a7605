"""A module for each question."""
