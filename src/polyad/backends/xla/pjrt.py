"""All of polyad's contact with jaxlib: its PJRT clients, their buffers and their executables."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from polyad.backends.xla.builder import Type
from polyad.core.values import NDArray
from polyad.system import at_fork
from polyad.threads import process_lock

T = TypeVar("T")
Execute = Callable[[list[Any]], list[Any]]

_INSTALL = (
    "The XLA back end needs jaxlib. In polyad's folder, run: pip install '.[xla]', and for a GPU 'jax[cuda12]' too."
)
_MODULES = ["_jax", "version", "xla_client", "lapack", "gpu_solver"]
_MODULES += ["mlir.ir", "mlir.dialects.stablehlo", "mlir.dialects.chlo", "mlir._mlir_libs._jax_mlir_ext"]

# The real modules, while polyad stands in for them.
_hidden: dict[str, Any] = {}
_lock = process_lock()
_clients = SimpleNamespace(exist=False, are_inherited=False)
at_fork(after_in_child=lambda: setattr(_clients, "are_inherited", _clients.exist))


def once(function: Callable[..., T]) -> Callable[..., T]:
    """As `functools.cache`, which lets two threads both make the first call."""
    cached = functools.cache(function)

    def call(*arguments: Hashable) -> T:
        with _lock:
            return cached(*arguments)

    return functools.cache(call)


def _on_a_device(function: Callable[..., T]) -> Callable[..., T]:
    """A child of `fork` has XLA's state without its threads, and would wait for those for ever."""

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        if _clients.are_inherited:
            raise RuntimeError('XLA does not work in a child of fork once the parent has used it. Start with "spawn".')
        try:
            return function(*arguments)
        except RuntimeError as error:
            if str(error).startswith("RESOURCE_EXHAUSTED") or "Out of memory" in str(error):
                raise MemoryError(str(error)) from None
            raise

    return call


def _swap(modules: Mapping[str, Any]) -> dict[str, Any]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in ("jax", "jaxlib")]
    removed = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(modules)
    return removed


@contextlib.contextmanager
def _real_jax() -> Iterator[None]:
    """Where polyad stands in for JAX and jaxlib, it steps aside for the imports in here."""
    finders = [finder for finder in sys.meta_path if type(finder).__module__ == "polyad.compat.importing"]
    if not finders:
        yield
        return
    stand_ins = _swap(_hidden)
    sys.meta_path.remove(finders[0])
    try:
        yield
    finally:
        sys.meta_path.insert(0, finders[0])
        _hidden.update(_swap(stand_ins))


@once
def _jaxlib() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")  # Or each client announces itself.
    try:
        with _real_jax():
            return SimpleNamespace(**{n.split(".")[-1]: importlib.import_module(f"jaxlib.{n}") for n in _MODULES})
    except ImportError as error:
        raise ImportError(_INSTALL) from error


def _xla() -> Any:
    return _jaxlib().xla_client


@once
def accelerators() -> list[Any]:
    """They come as plugins for JAX, which knows how to load each, and whose clients a process must share.

    Importing it also registers their custom calls.
    """
    _jaxlib()
    if importlib.util.find_spec("jax_plugins") is None:
        return []
    _clients.exist = True
    with _real_jax():
        return [device for device in importlib.import_module("jax").local_devices() if device.platform != "cpu"]


@once
def cpu() -> Any:
    _clients.exist = True
    return _xla().make_cpu_client().local_devices()[0]


def platform(device: Any) -> str:
    """PJRT calls the cards of every maker "gpu"."""
    is_nvidia = "cuda" in device.client.platform_version.lower() or "NVIDIA" in device.device_kind
    return "cuda" if is_nvidia else str(device.platform)


@once
def _load_lapack() -> None:
    lapack = _jaxlib().lapack
    lapack.prepare_lapack_call("getrf_ffi", np.dtype(np.float32))  # It finds all the routines in SciPy.
    known = _xla().custom_call_targets("cpu")
    for name, handler, version in lapack.registrations()["cpu"]:
        if name not in known:
            _xla().register_custom_call_target(name, handler, "cpu", version)


def parse(text: str) -> Any:
    """A module of MLIR, which has been verified."""
    lib = _jaxlib()
    # The subclass imports as it starts, which it could not do where polyad stands in for jaxlib.
    context, registry = lib.ir.Context.__base__(), lib.ir.DialectRegistry()
    lib._jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.enable_multithreading(False)
    for dialect in lib.stablehlo, lib.chlo:
        dialect.register_dialect(context)
    return lib.ir.Module.parse(text, context)


@functools.cache
def _only(device: Any) -> Any:
    xla = _xla()
    members = {"memory_kind": None, "_to_xla_hlo_sharding": lambda *_: xla.HloSharding.replicate()}
    return type("OneDevice", (xla.SingleDeviceSharding,), members)(device)


def _like(array: NDArray | Type) -> Any:
    return SimpleNamespace(shape=array.shape, dtype=array.dtype, weak_type=False)


@_on_a_device
def upload(data: NDArray, device: Any) -> Any:
    """XLA may read the array after this returns, so nobody else may have it."""
    return _xla().batched_device_put(_like(data), _only(device), [data], [device], enable_x64=True)


@_on_a_device
def download(buffer: Any) -> NDArray:
    return np.asarray(buffer._single_device_array_to_np_array_did_copy()[0])


def is_ready(buffer: Any) -> bool:
    return bool(buffer.is_ready())


@_on_a_device
def wait(buffer: Any) -> None:
    buffer.block_until_ready()


def _wrapper(type: Type, device: Any) -> Any:
    """What makes a result a buffer. Version 0.10 must be told not to check it against JAX's classes."""
    unchecked = [True] if _jaxlib().version.__version__.startswith("0.10.") else []
    return _jaxlib()._jax.array_result_handler(_like(type), _only(device), True, *unchecked)


@_on_a_device
def compile(text: str, results: Sequence[Type], device: Any, callbacks: Sequence[Callable[..., Any]] = ()) -> Execute:
    """A function from buffers to buffers, which returns before they are filled."""
    options = _xla().CompileOptions()
    options.device_assignment = _xla().DeviceAssignment.create(np.array([[device.id]]))
    if device.platform == "cpu":
        # On large arrays, these library kernels lose NaN in a maximum, and their threads race in a sum of a broadcast.
        options.env_option_overrides = [("xla_cpu_experimental_ynn_fusion_type", "")]
    if '"lapack_' in text:
        _load_lapack()
    if '"cuhybrid_' in text:
        _jaxlib().gpu_solver.initialize_hybrid_kernels()
    loaded = device.client.compile_and_load(parse(text), _xla().DeviceList((device,)), options, list(callbacks))
    # With the types of the results at hand, a call takes half the time that `loaded.execute` does.
    wrappers = [_wrapper(type, device) for type in results]
    start = loaded.execute_sharded
    return _on_a_device(lambda buffers: start(buffers).consume_with_handlers(wrappers))
