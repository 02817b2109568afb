"""Steps that are calls: checks, products, LAPACK, FFTs, sorting, random keys, constants and callbacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.backends.cpu.emit import lapack
from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.overflow import check_sizes
from polyad.backends.cpu.emit.scalars import from_memory, memory_type
from polyad.backends.cpu.llvm.operands import BOOL, I64, Operand
from polyad.backends.cpu.runtime import fourier, matrix_products, sorting, status
from polyad.backends.cpu.runtime.matrix_products import Matrix
from polyad.compiler.tensor_passes.products import MatrixProduct
from polyad.core import dtypes
from polyad.ir.loops import Buffer, Perform
from polyad.ir.tensors import BindSize, Fail, HostCall, Routine
from polyad.primitives.support import without
from polyad.shapes.polynomial import product


def scalar(frame: Frame, buffer: Buffer) -> Operand:
    return from_memory(frame.function.load(memory_type(buffer.dtype), frame.pointer(buffer)), buffer.dtype)


def perform(frame: Frame, call: Perform) -> None:
    match call.step:
        case BindSize(symbol=symbol):
            frame.sizes[symbol] = scalar(frame, call.operands[0])
            check_sizes(frame, [symbol])
        case Fail(error=error, details=details):
            failed, shown = (scalar(frame, operand) for operand in call.operands)
            frame.fail_when(failed, error, shown, *map(frame.size, details))
        case Routine(name=name, options=options):
            ROUTINES[name](frame, *call.operands, *call.results, options)
        case HostCall():
            _call_host(frame, call)


def _call_host(frame: Frame, call: Perform) -> None:
    function, buffers = frame.function, call.operands + call.results
    words = [function.operand(len(frame.unit.host_calls), I64)]
    words += [word for buffer in buffers for word in (frame.pointer(buffer), *map(frame.size, buffer.shape))]
    status.call_back(frame.status, status.CALL_HOST, function.pack(words), function.operand(len(words), I64))
    frame.leave_if_failed()
    frame.unit.host_calls.append(call)


def _argsort(frame: Frame, x: Buffer, order: Buffer, options: tuple[bool]) -> None:
    sizes = list(map(frame.size, (product(x.shape[:-1]), x.shape[-1], order.shape[-1])))
    frame.unit.blocks.append(x.shape[-1] * sorting.SCRATCH_PER_ELEMENT)
    sorting.call(frame.status, frame.pointer(x), frame.pointer(order), x.dtype, sizes, *options)
    frame.leave_if_failed()


def _fourier(frame: Frame, x: Buffer, y: Buffer, options: tuple[int, bool]) -> None:
    """A real transform is along the last axis."""
    (axis, inverse), signal = options, y if options[1] else x
    sizes, kind = [product(x.shape[:axis]), signal.shape[axis]], "to_real" if inverse else "from_real"
    if x.dtype == y.dtype:
        sizes, kind = [*sizes, product(x.shape[axis + 1 :]), int(inverse)], "complex"
    name = f"fourier.{kind}.{(real := memory_type(x.dtype).part).suffix}"
    count = product(without(x.shape, [axis]))
    frame.unit.blocks += fourier.most_scratch(count, signal.shape[axis], real.bits, frame.unit.target.register_bytes)
    frame.function.run(name, frame.status, frame.pointer(x), frame.pointer(y), *map(frame.size, sizes))
    frame.leave_if_failed()


def _find_nan(frame: Frame, x: Buffer, _: object) -> None:
    bits = 8 * dtypes.real_part(x.dtype).itemsize
    found = frame.function.call(f"nans.find{bits}", BOOL, frame.pointer(x), frame.bytes(x))
    frame.function.jump(frame.exit_at_nan, found)


def _constant(frame: Frame, result: Buffer, options: tuple[bytes]) -> None:
    source = frame.function.address(frame.unit.module.constant(*options))
    frame.function.copy(frame.pointer(result), source, frame.bytes(result))


def _matmul(frame: Frame, left: Buffer, right: Buffer, result: Buffer, options: MatrixProduct) -> None:
    element, sizes = memory_type(result.dtype), list(map(frame.size, options.sizes))
    a, b, c = (
        Matrix(frame.pointer(buffer).offset(frame.size(layout.start), element), *map(frame.size, layout[1:]))
        for buffer, layout in ((left, options.left), (right, options.right), (result, options.result))
    )
    frame.unit.blocks.append(matrix_products.most_scratch(*options.sizes[2:]) * result.dtype.itemsize)
    matrix_products.call(frame.status, element, a, b, c, sizes)
    frame.leave_if_failed()


ROUTINES: dict[str, Callable[..., Any]] = {
    "argsort": _argsort,
    "constant": _constant,
    "find_nan": _find_nan,
    "fourier": _fourier,
    "fresh_key": lambda frame, key, _: frame.function.run("keys.take", frame.pointer(key)),
    "matmul": _matmul,
    **lapack.ROUTINES,
}
