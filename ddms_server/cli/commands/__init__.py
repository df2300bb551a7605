"""A module for each subject."""
