"""JAX's wrapped functions, which libraries use only to make a function of trees into a function of their leaves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from polyad import tree
from polyad.tree_util import treedef_tuple
from polyad.trees import Structure


class WrappedFun(NamedTuple):
    call_wrapped: Callable[..., Any]


def wrap_init(f: Callable[..., Any], params: dict[str, Any] | None = None, *, debug_info: object = None) -> WrappedFun:
    return WrappedFun(lambda *args, **kwargs: f(*args, **{**(params or {}), **kwargs}))


def debug_info(traced_for: str, *_: Any, **__: Any) -> str:
    """It names arguments in JAX's messages. Polyad finds such names by itself."""
    return traced_for


def flatten_fun(fun: WrappedFun, in_tree: Structure) -> tuple[WrappedFun, Callable[[], Structure]]:
    """`fun` from the leaves of `(args, kwargs)` to those of its result, and a way to get the result's structure."""
    structures: list[Structure] = []

    def flat(*leaves: Any) -> list[Any]:
        args, kwargs = in_tree.unflatten(leaves)
        results, structure = tree.flatten(fun.call_wrapped(*args, **kwargs))
        structures[:] = [structure]
        return results

    def out_tree() -> Structure:
        if not structures:
            raise RuntimeError("the structure of the result is not known until the function has been called")
        return structures[0]

    return WrappedFun(flat), out_tree


def flatten_fun_nokwargs(fun: WrappedFun, in_tree: Structure) -> tuple[WrappedFun, Callable[[], Structure]]:
    return flatten_fun(fun, treedef_tuple([in_tree, tree.structure({})]))
