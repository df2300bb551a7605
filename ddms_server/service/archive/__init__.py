"""The bucket that many hosts share. It is the truth, and the catalog is an index of it.

A dump is written to it in this order: its gzip, its report if it has one, and last its record. So a
record means a whole dump, and only records are listed. Deleting goes the other way round.
"""
