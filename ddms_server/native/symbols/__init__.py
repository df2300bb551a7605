"""From an address to its functions, files and lines."""
