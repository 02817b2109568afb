"""The block of words through which compiled code reports how a call went."""

from polyad.limits import MOST_AXES

# Word 0 is one of these, or FIRST_FAILURE plus the number of a failed check. INTERRUPTED means that a callback or a
# signal's handler has raised.
OK, MISMATCH, NO_MEMORY, INTERRUPTED, MET_NAN, FIRST_FAILURE = range(6)

# The positions of the other words: the function that calls back into Python, and a failure's details.
HOST_FUNCTION, DETAILS = 1, 2
MOST_DETAILS = 2 * MOST_AXES
WORDS = DETAILS + MOST_DETAILS
