"""Dump files and their catalog.

The files are the truth and the catalog is their index. A dump is published in this order: sync
the file, give it its final name, sync the folder, commit the row. So a final name always means a
whole dump, and after a crash at any step the names say what happened.
"""
