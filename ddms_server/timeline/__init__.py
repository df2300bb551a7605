"""What happened lately, in a file of fixed size, and its export as a trace."""
