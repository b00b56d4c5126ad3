"""Every guess about a file, as functions of a sample of it."""
