"""Runtimes that speak the DevTools protocol. Each of a Node's threads has a heap of its own."""
