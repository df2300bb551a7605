"""The daemon's part in `ddms run`: listing what a command starts, and storing what it leaves."""
