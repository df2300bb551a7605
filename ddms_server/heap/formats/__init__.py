"""Bytes to records: a package for each format, and opening a file."""
