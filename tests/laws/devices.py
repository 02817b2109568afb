"""The law of the XLA back end: it agrees with the CPU back end, which the other laws hold to their oracles."""

import contextlib
import re
from unittest import mock

from sampling import assert_agree

from laws import laws
from polyad.backends.xla import executable

# These share a bucket, and so a compile.
SIZES = [dict(zip("nmkb", sizes, strict=True)) for sizes in [(7, 3, 4, 2), (2, 8, 5, 3), (0, 2, 0, 2)]]

# The cases that StableHLO cannot express, and the name that each error gives.
REFUSED = {name: name for name in ("bessel_i0e", "igamma", "igammac", "betainc", "eigh", "eig", "svd")}
REFUSED |= {"pure_callback": "a callback", "callback_with_a_rule": "a callback", "new_primitive": "running_sum"}
REFUSED |= {"qr": "reflectors", "polar": "svd", "tridiagonal_solve": "tridiagonal_solve"}
REFUSED |= {"unitary_reductions": "schur", "det_and_cofactors": "reflectors", "least_squares": "svd"}
# Those that it cannot run at a size that depends on data.
NEED_EXACT_SHAPES = {"fft": "fft", "cholesky": "cholesky", "solve_and_slogdet": "triangular_solve"}
NEED_EXACT_SHAPES |= {"det_and_cofactors": "triangular_solve"}


@contextlib.contextmanager
def refusal_allowed(case):
    try:
        yield
    except NotImplementedError as error:
        name = NEED_EXACT_SHAPES.get(case.name) if "depends on data" in str(error) else REFUSED.get(case.name)
        assert re.search(rf"XLA back end cannot run {name}\b", str(error)), error


def poisoned_padding():
    """NaN or a wild index beyond the end of every argument."""
    return mock.patch.object(executable, "padded", lambda x, shape: laws.padded(x, shape, laws.poison(x.dtype)))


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
