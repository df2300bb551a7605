"""One JDWP connection, and the ways to come by one."""
