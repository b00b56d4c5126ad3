"""Data sets and the learners that fit them."""
