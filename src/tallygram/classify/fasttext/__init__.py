"""Models that fastText trained."""
