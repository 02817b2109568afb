"""`checkify`, the checks that a user writes, and the `Error` that tells of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from polyad.checkify.failures import Assert, CheckError, DivisionByZeroError, FailedCheckError, NaNError, OOBError, Site
from polyad.checkify.interpreter import Categories, with_failures
from polyad.core.array import Array, as_value
from polyad.core.trace import ROOT, context
from polyad.core.values import Concrete
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.dispatch.arguments import check_callable, wraps
from polyad.tree_util import register_pytree_node
from polyad.trees import to_values

T = TypeVar("T")

user_checks: Categories = frozenset([FailedCheckError])
nan_checks: Categories = frozenset([NaNError])
div_checks: Categories = frozenset([DivisionByZeroError])
index_checks: Categories = frozenset([OOBError])
float_checks = nan_checks | div_checks
automatic_checks = float_checks | index_checks
all_checks = automatic_checks | user_checks


@with_boundaries
class Error:
    """The first check that failed, if any did. It is a tree of arrays, so transformations can return it."""

    def __init__(self, sites: Iterable[Site] = (), arrays: Iterable[Sequence[Any]] = ()) -> None:
        # For each site, its flag and then what its message shows. `vmap` and `scan` give them all leading axes.
        self._sites, self._arrays = tuple(sites), tuple(arrays)

    def get_exception(self) -> CheckError | None:
        """The exception for the failure. After `vmap` it has a line for each example that failed."""
        found = {
            tuple(index): site.exception([np.asarray(np.asarray(x)[tuple(index)]) for x in shown])
            for site, (failed, *shown) in zip(self._sites, self._arrays, strict=True)
            for index in np.argwhere(np.asarray(failed)).tolist()
        }
        if not found or () in found:
            return found.get(())
        lines = (f"at mapped index {', '.join(map(str, index))}: {found[index]}" for index in sorted(found))
        return type(found[min(found)])("\n".join(lines))

    def get(self) -> str | None:
        """Its message."""
        return None if (exception := self.get_exception()) is None else str(exception)

    def throw(self) -> None:
        """The same as `check_error`."""
        check_error(self)

    def __repr__(self) -> str:
        return f"Error({self.get() if _is_known(self) else 'traced'})"


register_pytree_node(Error, lambda error: (error._arrays, error._sites), Error)
init_error = Error()


def _is_known(error: Error) -> bool:
    return all(isinstance(as_value(x), Concrete) for arrays in error._arrays for x in arrays)


@boundary
def checkify(f: Callable[..., T], errors: Iterable[type[CheckError]] = user_checks) -> Callable[..., tuple[Error, T]]:
    """A function that gives `(error, f(...))`, where `error` has the first failure in the categories of `errors`.

    The function runs on to its end after a failure. If `user_checks` are left out, a `check` does nothing.
    """
    check_callable("checkify", f)
    if not isinstance(errors, Iterable) or not (categories := frozenset(errors)) <= all_checks:
        raise TypeError(f"checkify: errors must be a set such as user_checks | nan_checks, but got {errors!r}")

    @wraps(f)
    def checked(*args: Any, **kwargs: Any) -> tuple[Error, T]:
        result, failures = with_failures(lambda: f(*args, **kwargs), categories)
        arrays = (tuple(map(Array, values)) for values in failures.kept.values())
        return Error((slot.site for slot in failures.kept), arrays), result

    return checked


@boundary
def check(pred: Any, msg: str, *fmt_args: Any, debug: bool = False, **fmt_kwargs: Any) -> None:
    """Fail unless the boolean scalar `pred` is true. The message is `msg`, formatted with arrays or trees of them.

    Outside `checkify` a failure raises `FailedCheckError`, in compiled code too.
    """
    if not isinstance(msg, str):
        raise TypeError(f'check takes a message such as "x is {{}}" second, but got {msg!r}')
    if (holds := as_value(pred)).shape or holds.type.kind != "b":
        raise TypeError(f"check takes a scalar pred of dtype bool, but got {holds.type}; reduce an array with .all()")
    shown, arguments = to_values((fmt_args, fmt_kwargs), "check: the arguments of the message")
    Assert(Site(FailedCheckError, f"{msg} (`check` failed)", arguments, current_line()), debug).bind(~holds, *shown)


@boundary
def debug_check(pred: Any, msg: str, *fmt_args: Any, **fmt_kwargs: Any) -> None:
    """A `check` that does nothing outside `checkify`."""
    check(pred, msg, *fmt_args, debug=True, **fmt_kwargs)


@boundary
def check_error(error: Error) -> None:
    """Raise the failure in `error`, if it has one. Under `checkify`, pass it on as a failure of that function."""
    if not isinstance(error, Error):
        raise TypeError(f"check_error takes an Error, but got a {type(error).__name__}")
    if context.trace is ROOT:
        if (exception := error.get_exception()) is not None:
            raise exception
        return
    for site, arrays in zip(error._sites, error._arrays, strict=True):
        Assert(site).bind(*map(as_value, arrays))
