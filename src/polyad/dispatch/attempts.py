"""Which form of a program a call runs. It starts with the quickest, and runs another if that one gives up.

One that has met a NaN in a derivative gives way to its careful form for good. One whose tapes would pass
`gradient_memory` gives way for that call alone, to a form that recomputes them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from polyad.absence.programs import take_care, to_run
from polyad.backends.devices import CPU, Device
from polyad.compiler.tapes.guards import guarded, split_by_data
from polyad.compiler.tapes.planning import recomputing
from polyad.compiler.tapes.sizes import tapes_of
from polyad.control.higher_order import all_equations
from polyad.control.tapes import OverBudget
from polyad.core.primitive import Effect
from polyad.core.program import Program
from polyad.core.values import Concrete
from polyad.diagnostics.source import Line
from polyad.primitives.callbacks import Callback
from polyad.primitives.markers import MetNan
from polyad.settings import config
from polyad.shapes.polynomial import Dim, Symbol, estimate, substitute
from polyad.shapes.spec import solve

T = TypeVar("T")
GAVE_UP = MetNan, OverBudget


class Form(NamedTuple):
    """A program, and the lines of the loops that it runs again. If it `serves_all`, a later call may start with it."""

    program: Program
    recomputed: Sequence[Line] = ()
    serves_all: bool = True


def first_form(program: Program, device: Device, sizes: Mapping[Symbol, Dim]) -> Form:
    """The form to try at these sizes. What calls Python cannot be tried twice."""
    program = to_run(program)
    if device is not CPU or not tapes_of(program):
        return Form(program)
    budget, (known, others) = config.gradient_memory, split_by_data(program)
    if estimate(substitute(known, sizes)) > budget or (others and _is_observed(program)):
        return _recomputing(program, sizes)._replace(serves_all=isinstance(known, int) and known > budget)
    return Form(program.derived(("guarded", budget), lambda: guarded(program, budget)))


def _is_observed(program: Program) -> bool:
    has_callback = lambda: any(isinstance(equation.primitive, Callback) for equation in all_equations(program))
    return program.effect > Effect.RAISES or program.derived("has a callback", has_callback)


def _recomputing(program: Program, sizes: Mapping[Symbol, Dim]) -> Form:
    rough = {symbol: 1 << max(int(estimate(size)) - 1, 0).bit_length() for symbol, size in sizes.items()}
    budget = config.gradient_memory
    found = program.derived(("recomputing", budget, *rough.items()), lambda: recomputing(program, budget, rough))
    return Form(*found, serves_all=False)


def attempt(program: Program, device: Device, values: Sequence[Concrete], run: Callable[[Form], T]) -> T:
    """Every call of compiled code goes through here, or comes here when that has given up."""
    sizes: Mapping[Symbol, Dim] = {}
    if tapes_of(program) and program.symbols:
        sizes = solve(*([size for x in arrays for size in x.type.shape] for arrays in (program.inputs, values)))

    def within_budget() -> T:
        try:
            return run(first_form(program, device, sizes))
        except OverBudget:
            return run(_recomputing(to_run(program), sizes))

    try:
        return within_budget()
    except MetNan:
        take_care(program)
    return within_budget()
