"""Writing LLVM's text, and turning it into object code."""
