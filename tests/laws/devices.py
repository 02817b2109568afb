"""The law of the XLA back end: it agrees with the CPU back end, which the other laws hold to their oracles."""

from unittest import mock

from sampling import assert_agree

from laws import laws
from polyad.backends.xla import padding

# These share a bucket, and so a compile.
SIZES = [dict(zip("nmkb", sizes, strict=True)) for sizes in [(7, 3, 4, 2), (2, 8, 5, 3), (0, 2, 0, 2)]]


def poisoned_padding():
    """NaN or a wild index beyond the end of every argument."""
    return mock.patch.object(padding, "padded", lambda x, shape: laws.padded(x, shape, laws.poison(x.dtype)))


def xla_matches_cpu(subject):
    """In values, tangents and cotangents."""
    function, operands = subject.function, subject.operands
    if laws.differentiable(subject):
        derivatives = laws.Derivatives(subject)
        function, operands = derivatives.first, derivatives.operands
    on_cpu, on_xla = (laws.declared(function, operands, backend) for backend in ("cpu", "xla"))
    for point, arrays in laws.samples(operands, SIZES):
        tolerance = laws.rounding(4 * max(subject.slack, 1))
        assert_agree(on_xla(*arrays), on_cpu(*arrays), tolerance, point, subject.terms(arrays))
