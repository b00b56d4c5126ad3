"""Tables in files. `opening.open_table` reads every format, and `write` writes them."""
