"""The CPU back end: loop nests become LLVM text with explicit vectors, then machine code."""
