"""KenLM's binary files."""
