"""`jit`, `vmap` and `pmap`, with the options and the habits of JAX that polyad's own do without."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from polyad import tree
from polyad.api import jit as ours
from polyad.api import pmap as replicating
from polyad.api import vmap as mapping
from polyad.backends.devices import CPU, Device
from polyad.compat.arrays import without_key_structs
from polyad.compat.settings import config
from polyad.compat.sharding import check_unsharded
from polyad.compat.stages import Traced
from polyad.core.program import Program
from polyad.dispatch.dispatcher import Dispatcher
from polyad.dispatch.recent import Recent
from polyad.dispatch.shared_code import SharedCode
from polyad.dispatch.variants import Variant

# These say what XLA may do with memory, or how it should arrange its work. None changes a result.
_HINTS = ("compiler_options", "donate_argnames", "donate_argnums", "inline", "keep_unused")
# JAX keeps traces with the function, so its users write `jit(f)(x)` in loops. This many functions are remembered.
_OPTIONS = "static_argnums", "static_argnames", "shapes", "backend"
_MOST_REMEMBERED = 64

_made: weakref.WeakSet[Dispatcher] = weakref.WeakSet()
# Libraries also jit a new closure for each run, as numpyro does for each fit. Those of one `def` share machine code.
_code: Recent[SharedCode] = Recent(_MOST_REMEMBERED)


class PjitFunction(ours.Jitted):
    """chex knows a jitted function by the name of its class."""

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._fun)

    def _new_dispatcher(self) -> Dispatcher:
        _made.add(dispatcher := super()._new_dispatcher())
        if isinstance(self._fun, types.FunctionType):
            dispatcher.shared = _code.get(self._fun.__code__, SharedCode)
        return dispatcher

    def trace(self, /, *args: Any, **kwargs: Any) -> Traced:
        args, kwargs = without_key_structs((args, kwargs))
        return Traced(super().lower(*args, **kwargs))

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.trace(*args, **kwargs).lower()

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.trace(*args, **kwargs).out_info

    def _prepare(self, variant: Variant, program: Program, device: Device) -> None:
        if (program, device) not in variant.compiled and (compiler := sys.modules.get("jax._src.compiler")):
            compiler.backend_compile_and_load(device)
        super()._prepare(variant, program, device)

    def _on_new_code(self, variant: Variant) -> None:
        super()._on_new_code(variant)
        if config.jax_log_compiles:
            logging.getLogger("jax").warning("Finished polyad compilation of %r", self)


def jit(fun: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`polyad.jit`. An argument that is donated stays valid."""
    if fun is None:
        return functools.partial(jit, **options)
    for name in "in_shardings", "out_shardings":
        for sharding in tree.leaves(options.pop(name, None)):
            check_unsharded(name, sharding)
    kept = {name: value for name, value in options.items() if name not in _HINTS and value is not None}
    if unknown := kept.keys() - _OPTIONS:
        raise TypeError(f"jit() got an unexpected keyword argument {min(unknown)!r}")
    return ours.jitted(PjitFunction, fun, *map(kept.get, _OPTIONS))


def vmap(*args: Any, spmd_axis_name: Any = None, **kwargs: Any) -> Any:
    """`polyad.vmap`. With no mesh, there is no axis for `spmd_axis_name` to shard over."""
    return mapping.vmap(*args, **kwargs)


def pmap(*args: Any, devices: Any = None, donate_argnums: Any = (), **kwargs: Any) -> Any:
    """`polyad.pmap`. An argument that is donated stays valid."""
    if devices is not None and {device.backend for device in devices} != {CPU.backend}:
        raise NotImplementedError(f"polyad's pmap takes no devices but the CPU, and got {devices}. Give it a backend.")
    parallel: Any = replicating.pmap(*args, **kwargs)
    parallel.lower = PjitFunction(parallel, static_argnums=kwargs.get("static_broadcasted_argnums")).lower
    return parallel


def clear_caches() -> None:
    """Forget the traces of every jitted function."""
    _code.discard(lambda _: True)
    for dispatcher in list(_made):
        dispatcher.clear()


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun` itself. The name is for XLA's profiler."""
    return fun


@contextlib.contextmanager
def named_scope(name: str) -> Iterator[None]:
    """Does nothing. The name is for XLA's profiler."""
    yield
