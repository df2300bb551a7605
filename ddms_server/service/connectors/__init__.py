"""One for each way of reaching a process."""
