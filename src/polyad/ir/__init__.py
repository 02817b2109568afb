"""The compiler's two forms of a program, tensors and loops, and the scalar expressions that both are written in."""
