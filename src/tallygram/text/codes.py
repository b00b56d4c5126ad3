"""The 32-bit codes that a text is normalised into, and the table that holds them.

The table ships with the package, so that a model splits text alike under every Python.
"""

# A code is a code point and, above it, these fields.
POINT = (1 << 21) - 1
KIND_SHIFT = 21  # Two bits in a normalised text, three in the table.
SPACED = 1 << 23  # In a normalised text: white space came before. It is the bit of SPACE.
ORDER_SHIFT, ORDER = 24, 63  # The rank of its combining class, or the length of a SEQUENCE.
CAPITAL = 1 << 30
BEGINS = 1 << 31  # In a normalised text: the first code of a token.

LETTER = 0  # Runs of these are words.
SINGLE = 1  # A token by itself: an ideograph, a letter of an unspaced script, a symbol, an emoji.
PUNCTUATION = 2
MARK = 3  # Stays with what is before it.
# The other kinds occur in the table only.
SPACE = 4
PREFIX = 5  # Takes in the next SINGLE: a leading Thai vowel, half of a flag.
JOINER = 6  # Means something only after an emoji or inside a word.
SEQUENCE = 7  # Normalises to several codes or none. Its code point is where they are in the table.

# The table begins with the ASCII codes, then has where each page of 128 code points starts.
PAGES = 128
