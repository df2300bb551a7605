"""Questions in SQL, answered by DuckDB from the index's columns."""
