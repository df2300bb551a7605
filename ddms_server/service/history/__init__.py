"""Each process's whole life in a few kilobytes, kept through restarts of the daemon."""
