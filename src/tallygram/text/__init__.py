"""From UTF-8 bytes and columns to weighted features."""
