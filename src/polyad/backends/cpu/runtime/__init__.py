"""The code that programs call, which is compiled once, and the linker that joins them to it."""
