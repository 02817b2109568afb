"""The block of words through which compiled code and its caller speak."""

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand
from polyad.limits import MOST_AXES

# Word 0 is one of these, or FIRST_FAILURE plus the number of a failed check. INTERRUPTED is the caller's to set.
OK, MISMATCH, NO_MEMORY, INTERRUPTED, MET_NAN, FIRST_FAILURE = range(6)

# The positions of the other words. The caller gives two functions, and a CONTEXT for its own use:
#   POLL(status) is called now and then from a long loop, on any thread, and may set word 0 to stop it.
#   CALL_HOST(status, words, count) runs a callback. The words are its number, then each buffer's address and sizes.
POLL, CALL_HOST, CONTEXT, DETAILS = range(1, 5)
MOST_DETAILS = 2 * MOST_AXES
WORDS = DETAILS + MOST_DETAILS


def call_back(status: Operand, which: int, *arguments: Operand) -> None:
    function = function_of(status)
    function.run(function.load(PTR, status.offset(which, I64)), status, *arguments, rarely=True)
