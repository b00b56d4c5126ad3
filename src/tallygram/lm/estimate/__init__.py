"""From a corpus to probabilities, with a file for each stage."""
