"""Android apps through adb: by DDM where the release and the debugger allow, else by the shell."""
