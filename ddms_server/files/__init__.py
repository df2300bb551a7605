"""Files that the daemon, the commands and the analyser all handle, and where they lie."""
