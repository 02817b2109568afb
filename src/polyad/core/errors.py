"""Errors about traced values."""


class ConcretizationTypeError(TypeError):
    """Python asked for the contents of a traced array."""


class UnexpectedTracerError(RuntimeError):
    """A traced array was used outside the transformation that made it."""

    trace: object
