"""Where a model's n-grams are stored, and how they are found."""
