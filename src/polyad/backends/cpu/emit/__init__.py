"""Translating loops into LLVM. Nothing here chooses a schedule, or knows of Python."""
