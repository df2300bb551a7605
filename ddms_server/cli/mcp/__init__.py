"""The server of `ddms mcp`. Only that command imports it, since it needs the extra `mcp`."""
