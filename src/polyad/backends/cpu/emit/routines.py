"""Steps that are calls: checks, matrix products, LAPACK, sorting, random keys, constants and Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.backends.cpu.emit import lapack
from polyad.backends.cpu.emit.checks import fail_when, require_countable
from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.overflow import check_sizes
from polyad.backends.cpu.emit.scalars import from_memory, memory_type
from polyad.backends.cpu.llvm.operands import I32, I64, PTR, U8, Like, Operand, Type
from polyad.backends.cpu.runtime import fresh_keys, linker, matrix_products, nan_search, sorting, status
from polyad.backends.cpu.runtime.matrix_products import Matrix
from polyad.compiler.tensor_passes.products import MatrixProduct
from polyad.ir.loops import Buffer, Perform
from polyad.ir.tensors import BindSize, Fail, HostCall, Routine


def scalar(frame: Frame, buffer: Buffer) -> Operand:
    return from_memory(frame.function.load(memory_type(buffer.dtype), frame.pointer(buffer)), buffer.dtype)


def perform(frame: Frame, call: Perform) -> None:
    match call.step:
        case BindSize(symbol=symbol):
            frame.sizes[symbol] = scalar(frame, call.operands[0])
            check_sizes(frame, [symbol])
        case Fail(error=error, details=details):
            failed, shown = (scalar(frame, operand) for operand in call.operands)
            fail_when(frame, failed, error, shown, *map(frame.size, details))
        case Routine(name=name, options=options):
            ROUTINES[name](frame, *call.operands, *call.results, options)
        case HostCall():
            _call_python(frame, call)


def _call_python(frame: Frame, call: Perform) -> None:
    """Pass the call's number, and the address and then the sizes of each buffer.

    An exception stays set, for the entry point. By way of ctypes, one that a signal raised could be dropped.
    """
    function, buffers = frame.function, call.operands + call.results
    words = [word for buffer in buffers for word in (frame.pointer(buffer), *map(frame.size, buffer.shape))]
    table = function.pack([function.operand(len(frame.unit.host_calls), I64), *words])
    host = function.load(PTR, frame.status.offset(status.HOST_FUNCTION, I64))
    held = function.call("PyGILState_Ensure", I32)
    message = function.call("PyBytes_FromStringAndSize", PTR, table, function.operand(8 * (1 + len(words)), I64))
    result = function.variable(PTR, 0)
    with function.when(message.ne(0)):
        result.set(function.call("PyObject_CallOneArg", PTR, host, message))
    for reference in message, result.get():
        function.run("Py_DecRef", reference)
    function.run("PyGILState_Release", held)
    with function.when(result.get().eq(0)):
        frame.fail(status.INTERRUPTED)
    frame.unit.host_calls.append(call)


def _constant(frame: Frame, result: Buffer, options: tuple[bytes]) -> None:
    source = frame.function.address(frame.unit.module.constant(*options))
    frame.function.copy(frame.pointer(result), source, frame.bytes(result))


def _matmul(frame: Frame, left: Buffer, right: Buffer, result: Buffer, options: MatrixProduct) -> None:
    element, sizes = memory_type(result.dtype), list(map(frame.size, options.sizes))
    a, b, c = (
        Matrix(frame.pointer(buffer).offset(frame.size(layout.start), element), *map(frame.size, layout[1:]))
        for buffer, layout in ((left, options.left), (right, options.right), (result, options.result))
    )
    if options.large:
        _call_blas(frame, element, a, b, c, sizes)
    else:
        matrix_products.call(frame.function, element, a, b, c, sizes)


def _call_blas(frame: Frame, element: Type, left: Matrix, right: Matrix, result: Matrix, sizes: list[Operand]) -> None:
    """The matrices are dense. BLAS is column-major, so ask it for the transpose: C' = B' A'."""
    function, (outers, batches, rows, inner, columns) = frame.function, sizes
    require_countable(frame, rows.max(inner).max(columns), "a side of a matrix product")

    def reference(type: Type, value: Like) -> Operand:
        return function.variable(type, value.to(type) if isinstance(value, Operand) else value).address

    def by_rows(m: Matrix, width: Operand) -> Operand:
        return m.across.eq(1) & m.down.eq(width)

    with function.loop(0, outers) as outer, function.loop(0, batches) as batch:

        def matrix(m: Matrix, height: Operand, width: Operand) -> list[Operand]:
            start = m.start.offset(outer * m.outer + batch * m.batch, element)
            return [start, reference(I32, by_rows(m, width).select(width, height).max(1))]

        flags = by_rows(right, columns), by_rows(left, inner)
        function.run(
            f"blas.{'d' if element.bits == 64 else 's'}gemm",
            *(reference(U8, flag.select(function.operand(ord("N"), U8), ord("T"))) for flag in flags),
            *(reference(I32, size) for size in (columns, rows, inner)),
            reference(element, 1),
            *matrix(right, inner, columns),
            *matrix(left, rows, inner),
            reference(element, 0),
            *matrix(result, rows, columns),
        )


ROUTINES: dict[str, Callable[..., Any]] = {
    "argsort": sorting.argsort,
    "constant": _constant,
    "find_nan": nan_search.find_nan,
    "fresh_key": fresh_keys.fresh_key,
    "matmul": _matmul,
    **lapack.ROUTINES,
}


@linker.provides("blas")
def _blas_address(name: str) -> int:
    from scipy.linalg import cython_blas  # Slow to import, and only large products need it.

    return linker.capsule_pointer(cython_blas.__pyx_capi__[name])
