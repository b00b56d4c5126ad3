"""What kind of process this is."""

# Set first of all by the `tallygram` command, in which no code of a user sees our objects.
is_command = False
