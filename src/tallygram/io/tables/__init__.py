"""Tables in files. `opening.open_table` reads every format, and `writing` writes them."""
