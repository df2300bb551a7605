"""Dump files and their catalog.

The files are the truth and the catalog is their index. A dump is published in this order: sync
the file, write its note, give it its final name, sync the folder. So a final name always means a
whole dump, and after a crash at any step the names say what happened. The catalog follows on a
thread of its own, and no dump ever waits for it.
"""
