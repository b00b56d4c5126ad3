"""Whether a text is like those that a model learned from. It serves every kind of scorer."""
