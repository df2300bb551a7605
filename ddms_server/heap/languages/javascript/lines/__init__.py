"""Reading a JavaScript program's scripts, to find the lines that use a holder."""
