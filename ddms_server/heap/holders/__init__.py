"""Who holds an object, as the programmer would say it."""
