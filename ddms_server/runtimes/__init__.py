"""What differs between kinds of runtime, behind the one interface in `base`."""
