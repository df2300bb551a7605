"""The daemon: the one place where link, runtimes and store are wired together."""
