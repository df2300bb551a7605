"""Programs on this machine that were started with no flag, reached by their pid."""
