"""What is asked of the operating system: memory, and child processes."""
