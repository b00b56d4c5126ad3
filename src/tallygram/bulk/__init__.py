"""Reading, scoring and writing files of any size."""
