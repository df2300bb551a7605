"""The stored dumps, and the questions that are asked of them."""
