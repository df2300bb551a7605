"""What `ddms run` does: choose how to start a command, and see it through."""
