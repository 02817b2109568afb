"""Errors about traced values."""


class ConcretizationTypeError(TypeError):
    """Python asked for the contents of a traced array."""


class UnexpectedTracerError(RuntimeError):
    """A traced array was used outside the transformation that made it."""

    trace: object = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args  # A trace cannot go to another process, but its error must.
