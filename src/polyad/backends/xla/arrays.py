"""XLA's devices, and the arrays that live there."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from polyad.backends.devices import CPU, Device
from polyad.backends.xla import padding, pjrt
from polyad.backends.xla.builder import Builder, Sizes, Type
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Resident
from polyad.primitives.views import ints

# An array of up to this many bytes changes its padding by way of the host, which takes less than a compile.
_MOST_BY_HOST = 1 << 22
_MOST_RESIZERS = 64


class XlaDevice(Device):
    backend = "xla"

    def __init__(self, handle: Any) -> None:
        super().__init__()
        self.infeed, self.outfeed = CPU.infeed, CPU.outfeed  # Running code reaches them by way of the host.
        self.handle, self.id, self.platform, self.device_kind = handle, handle.id, handle.platform, handle.device_kind

    def __str__(self) -> str:
        return f"xla:{super().__str__()}"

    def __repr__(self) -> str:
        return f"XlaDevice(platform={self.platform!r}, id={self.id})"


@pjrt.once
def device_for(handle: Any) -> XlaDevice:
    return XlaDevice(handle)


class Layout(NamedTuple):
    """All of an array but its numbers. `stored` is the shape of its buffer, which may have padding."""

    device: XlaDevice
    stored: Sizes
    type: ArrayType


class OnDevice(Resident):
    __slots__ = ("_copy", "buffer", "layout")

    def __init__(self, layout: Layout, buffer: Any) -> None:
        self.layout, self.buffer = layout, buffer
        self.device, _, self.type = layout
        self.weak = self.type.weak
        self._copy: NDArray | None = None

    @property
    def data(self) -> NDArray:  # type: ignore[override]
        if self._copy is None:
            self._copy = padding.unpadded(pjrt.download(self.buffer), ints(self.shape))
        return self._copy

    def is_ready(self) -> bool:
        return pjrt.is_ready(self.buffer)

    def wait(self) -> None:
        pjrt.wait(self.buffer)


@functools.lru_cache(_MOST_RESIZERS)
def _resizer(type: Type, shape: Sizes, device: XlaDevice) -> pjrt.Execute:
    builder = Builder()
    text = builder.module([type], lambda x: [builder.resized(x, shape)])
    return pjrt.compile(text, [Type(shape, type.dtype)], device.handle)


def buffer_of(value: Concrete, shape: Sizes, device: XlaDevice) -> Any:
    """The value on the device, padded to this shape."""
    if isinstance(value, OnDevice) and value.device is device:
        if value.layout.stored == shape:
            return value.buffer
        if np.prod(shape) * value.dtype.itemsize > _MOST_BY_HOST:
            return _resizer(Type(value.layout.stored, value.dtype), shape, device)([value.buffer])[0]
    return pjrt.upload(padding.padded(value.data, shape), device.handle)
