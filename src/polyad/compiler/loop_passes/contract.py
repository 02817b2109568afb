"""Array contraction: a buffer that lives for one trip of a loop holds only that trip's part.

If one loop alone touches a buffer, and always indexes some axis by its own variable, the buffer loses that axis and
is allocated inside the loop. It ends as a row of scratch, or as a register.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from polyad.ir.dependence import accesses
from polyad.ir.expressions import Source
from polyad.ir.loops import Allocate, Body, Buffer, For, Kernel, Procedure, Statement, inside, relocated, rewritten


def contract(procedure: Procedure) -> Procedure:
    return replace(procedure, body=_block(procedure.body, procedure.results))


def _used_once(statements: Sequence[Statement], buffers: Iterable[Buffer]) -> set[Buffer]:
    users = Counter(buffer for statement in statements for buffer in statement.buffers)
    return {buffer for buffer in buffers if users[buffer] == 1}


def _block(body: Body, results: Container[Buffer] = ()) -> Body:
    temporaries = _used_once(body, (s.buffer for s in body if isinstance(s, Allocate) and s.buffer not in results))
    moved: set[Source] = set()
    found: list[Statement] = []
    for statement in body:
        if isinstance(statement, Kernel):
            plan = _Contraction(statement, temporaries)
            found.append(plan.kernel())
            moved.update(plan.axes)
        else:
            found.append(inside(statement, _block))
    return tuple(s for s in found if not (isinstance(s, Allocate) and s.buffer in moved))


class _Contraction:
    """The axes that each of a kernel's buffers keeps, and the loop that it then belongs to."""

    def __init__(self, kernel: Kernel, temporaries: Container[Buffer]) -> None:
        self._kernel, self._places = kernel, accesses(kernel.stores)
        self.axes: dict[Buffer, Sequence[int]] = {}
        self._loops: dict[Buffer, For] = {}
        self._visit(kernel.body, [buffer for buffer in kernel.buffers if buffer in temporaries])

    def _visit(self, body: Body, candidates: Iterable[Buffer]) -> None:
        alone = _used_once(body, candidates)
        for loop in (statement for statement in body if alone and isinstance(statement, For)):
            local = []
            for buffer in filter(alone.__contains__, loop.buffers):
                axes = self.axes.get(buffer, range(len(buffer.shape)))
                kept = [axis for axis in axes if any(i[axis] is not loop.variable for i in self._places[buffer])]
                if len(kept) < len(axes):
                    self.axes[buffer], self._loops[buffer] = kept, loop
                    local.append(buffer)
            self._visit(loop.body, local)

    def kernel(self) -> Kernel:
        scratch: dict[Statement, list[Statement]] = defaultdict(list)
        for buffer, loop in self._loops.items():
            scratch[loop].append(Allocate(buffer))

        def with_scratch(loop: Statement) -> list[Statement] | None:
            if isinstance(loop, For) and loop in scratch:
                return [replace(loop, body=(*scratch[loop], *rewritten(loop.body, with_scratch)))]
            return None

        homes = {b: (Buffer(tuple(b.shape[a] for a in axes), b.dtype), axes) for b, axes in self.axes.items()}
        return Kernel(relocated(rewritten(self._kernel.body, with_scratch), homes)) if homes else self._kernel
