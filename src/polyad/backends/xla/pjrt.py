"""All of polyad's contact with jaxlib: its PJRT clients, their buffers and their executables."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from polyad.core.values import NDArray

_INSTALL = (
    "The XLA back end needs jaxlib. In polyad's folder, run: pip install '.[xla]', and for a GPU 'jax[cuda12]' too. "
    "It cannot run where polyad stands in for JAX, since that hides jaxlib."
)


@functools.cache
def _xla() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")  # Or each client announces itself.
    try:
        return importlib.import_module("jaxlib.xla_client")
    except ImportError as error:
        raise ImportError(_INSTALL) from error


@functools.cache
def accelerators() -> list[Any]:
    """They come as plugins for JAX, which knows how to load each, and whose clients a process must share."""
    _xla()
    if importlib.util.find_spec("jax_plugins") is None:
        return []
    return [device for device in importlib.import_module("jax").local_devices() if device.platform != "cpu"]


@functools.cache
def cpu() -> Any:
    return _xla().make_cpu_client().local_devices()[0]


@functools.cache
def _only(device: Any) -> Any:
    xla = _xla()
    members = {"memory_kind": None, "_to_xla_hlo_sharding": lambda *_: xla.HloSharding.replicate()}
    return type("OneDevice", (xla.SingleDeviceSharding,), members)(device)


def upload(data: NDArray, device: Any) -> Any:
    """XLA may read the array after this returns, so nobody else may have it."""
    like = SimpleNamespace(shape=data.shape, dtype=data.dtype, weak_type=False)
    return _xla().batched_device_put(like, _only(device), [data], [device], enable_x64=True)


def download(buffer: Any) -> NDArray:
    return np.asarray(buffer._single_device_array_to_np_array_did_copy()[0])


def is_ready(buffer: Any) -> bool:
    return bool(buffer.is_ready())


def wait(buffer: Any) -> None:
    buffer.block_until_ready()


def compile(text: str, device: Any) -> Callable[[Sequence[Any]], list[Any]]:
    """A function from buffers to buffers, which returns before they are filled."""
    options = _xla().CompileOptions()
    options.device_assignment = _xla().DeviceAssignment.create(np.array([[device.id]]))
    if device.platform == "cpu":
        # On large arrays, these library kernels lose NaN in a maximum, and their threads race in a sum of a broadcast.
        options.env_option_overrides = [("xla_cpu_experimental_ynn_fusion_type", "")]
    return device.client.compile_and_load(text, [device], options).execute  # type: ignore[no-any-return]
