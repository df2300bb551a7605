"""Running a command so that it, and whoever started us, notice as little as possible.

command     starting it, and waiting for its end, on Linux
relay       which of our signals it must be given
witness     the process that shows which signals were sent to others too
pending     taking and sending signals
inherited   what we were started with, and Python has changed
portable    starting it and waiting, on other systems
ending      ending as it did
"""
