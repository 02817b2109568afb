"""Run-time checks whose failures are values: `checkify(f)` gives an `Error` beside the result, and never raises."""

from polyad.checkify.api import (
    Error,
    all_checks,
    automatic_checks,
    check,
    check_error,
    checkify,
    debug_check,
    div_checks,
    float_checks,
    index_checks,
    init_error,
    nan_checks,
    user_checks,
)
from polyad.checkify.failures import CheckError, DivisionByZeroError, FailedCheckError, NaNError, OOBError

__all__ = [
    "CheckError", "DivisionByZeroError", "Error", "FailedCheckError", "NaNError", "OOBError", "all_checks",
    "automatic_checks", "check", "check_error", "checkify", "debug_check", "div_checks", "float_checks", "index_checks",
    "init_error", "nan_checks", "user_checks",
]  # fmt: skip
