"""Choosing between saving a residual and computing it again.

A loop writes each residual to memory on every trip and reads it back much later, which costs as much as a dozen
additions. So it pays to save a few values and rebuild the rest. The cheapest choice is a minimum cut between
what only the forward pass can compute and what the backward pass needs.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Mapping

from polyad.core.program import Equation, Program, Term, Var
from polyad.primitives.arithmetic import IntegerPow
from polyad.primitives.elementwise import Convert, Scalar, Select, Weigh
from polyad.primitives.gather import Gather
from polyad.primitives.markers import Relay, Seed, Settle
from polyad.primitives.slicing import Concatenate, Embed, Slice
from polyad.primitives.views import Broadcast, Flip, Reshape, Transpose
from polyad.shapes.polynomial import estimate

# Per element, in additions. Whatever is not listed is never computed again.
_SAVING = 12
# A lone number is added no faster than a vector, and stored much faster.
_SAVING_A_SCALAR = 2
_SIMPLE = "add sub mul square neg abs max min and or not eq ne lt le gt ge"
_SCALARS = dict.fromkeys(_SIMPLE.split(), 1) | {"div": 5}
_OTHERS: dict[type, int] = {Broadcast: 0, Reshape: 0, Transpose: 0, Flip: 0, Slice: 0}
_OTHERS |= {Seed: 0, Settle: 0, Relay: 0, Weigh: 1, Select: 1, Convert: 1, Concatenate: 1, Embed: 1, Gather: 4}


def _elements(var: Var) -> int:
    return math.ceil(estimate(*var.type.shape))


def _repeating(equation: Equation) -> float:
    primitive = equation.primitive
    if isinstance(primitive, IntegerPow) and primitive.exponent >= 0:
        return primitive.exponent.bit_length() * _elements(equation.results[0])
    each = _SCALARS.get(primitive.function) if isinstance(primitive, Scalar) else _OTHERS.get(type(primitive))
    if each is None:
        return math.inf
    result = equation.results[0].type
    if not result.shape and each < _SCALARS["div"] and result.dtype.kind in "biu":
        return 0  # The sums for an index are done beside the floats' arithmetic.
    return each * _elements(equation.results[0])


def worth_repeating(program: Program, residuals: Iterable[Term], free: Collection[Term]) -> set[Hashable]:
    """The variables to compute again, given those that the backward pass has for `free`."""
    # A variable's node stands for having it in the backward pass, and its 1-tuple for computing it there.
    supply: dict[Hashable, float] = {(var,): math.inf for var in program.inputs}
    feeding: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)
    for equation in program.equations:
        for var in equation.results:
            supply[var,] = _repeating(equation)
            feeding[var,] = {term: math.inf for term in equation.operands if isinstance(term, Var)}
    for var in (*program.inputs, *(var for equation in program.equations for var in equation.results)):
        feeding[var][var,] = 0 if var in free else _SAVING * _elements(var) if var.type.shape else _SAVING_A_SCALAR
    return {node[0] for node in _sink_side(supply, feeding, residuals) if type(node) is tuple}


def _sink_side(
    supply: dict[Hashable, float], feeding: Mapping[Hashable, dict[Hashable, float]], sinks: Iterable[Hashable]
) -> set[Hashable]:
    """The smallest sink side of a minimum cut, by augmenting paths that are searched from each sink in turn.

    `supply[v]` is the room left on the edge from the source to v, and `feeding[v][u]` that on the edge from u to v.
    """
    cut_off: set[Hashable] = set()
    for sink in sinks:
        while sink not in cut_off:
            onward: dict[Hashable, Hashable] = {sink: None}
            waiting = deque([sink])
            while waiting and not supply.get(waiting[0]):
                node = waiting.popleft()
                found = [u for u, room in feeding[node].items() if room and u not in onward and u not in cut_off]
                onward.update(dict.fromkeys(found, node))
                waiting += found
            if not waiting:
                cut_off.update(onward)
                break
            start = node = waiting[0]
            path = []
            while node is not sink:
                path.append((node, node := onward[node]))
            flow = min(supply[start], *(feeding[v][u] for u, v in path))
            supply[start] -= flow
            for u, v in path:
                feeding[v][u] -= flow
                feeding[u][v] = feeding[u].get(v, 0) + flow
    return cut_off
