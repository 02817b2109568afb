"""How large and how deep things may be. Each limit lies well above real use, and below where something would break."""

# NumPy's own limit.
MOST_AXES = 64
# No memory holds this many. Below it, no count of elements or bytes overflows a 64-bit word.
MOST_ELEMENTS = 1 << 56

# These keep our recursion within Python's default of 1000 frames, with room for the user's own.
MOST_NESTED_TRACES = 48  # A reverse-mode derivative is two traces.
MOST_NESTED_PROGRAMS = 32  # Loops, branches and whatever else holds a program.
MOST_NESTED_OBJECTS = 64  # Bare containers are optree's business, and it allows 1000 levels.

# In one trace. Compiling that many takes minutes, and their buffers' addresses must fit a thread's stack.
MOST_OPERATIONS = 250_000

MOST_SPEC_CHARACTERS = 1000
MOST_SPEC_PARENTHESES = 20
MOST_SPEC_TERMS = 100

RECURSION_ADVICE = (
    "Every branch is traced, so a function that calls itself never ends. Write it with lax.while_loop, and write a "
    "chain of conditions with lax.switch."
)


def too_deep(what: str, most: int, advice: str) -> ValueError:
    return ValueError(f"{what} are nested more than {most} deep, which is polyad's limit. {advice}")
