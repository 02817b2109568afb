"""A primitive: one operation, with its parameters and all of its rules.

| Rule | Takes, for each operand | Gives |
| --- | --- | --- |
| `infer` | an `ArrayType` | the result's type, or an error in the user's terms |
| `evaluate` | a NumPy array | a NumPy array; the reference for compiled code |
| `jvp` | a `Dual` | a `Dual` |
| `transpose` | an `Accumulator` if linear, else a value; after the cotangent | nothing; it adds to them |
| `batch` | a `Batched`; after the batch size | a value whose leading axis is the batch |
| `lower` | a `Tensor` | a `Tensor` |

With `multiple_results`, each rule gives a list, `batch` one of `Batched`, and `transpose` takes a list of
cotangents, None where zero. Reverse mode has no rule: it is `jvp`, staged and then transposed.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.shapes.polynomial import Dim, Polynomial, Shape, Symbol, substitute
from polyad.threads import cached_property


class Dual(NamedTuple):
    """A primal and its tangent. None is a symbolic zero."""

    primal: Value
    tangent: Value | None


class Batched(NamedTuple):
    """If `mapped`, the leading axis runs over the examples. If not, they all share the value."""

    value: Value
    mapped: bool


class Accumulator:
    """The cotangent of a linear operand, as a sum that its users add to."""

    type: ArrayType

    def add(self, cotangent: Value, aligned: Shape | None = None) -> None:
        """Add a term, first summing over any axes along which the operand was broadcast.

        `aligned` is the operand's shape with a 1 for each new axis. By default those come first.
        """
        raise NotImplementedError

    def add_at(self, update: Callable[[Value], Value]) -> None:
        """Add to a few elements: `update` takes the sum so far to the new sum, in place if compiled."""
        raise NotImplementedError

    def take(self) -> Value | None:
        """The sum so far, which leaves this empty."""
        raise NotImplementedError


class Effect(enum.IntEnum):
    """What running an equation does besides giving results. An equation with any is never dropped."""

    NONE = 0
    RAISES = 1
    WRITES = 2  # Tells the outside something. Recomputing leaves it out.
    READS = 3  # Takes something from outside. Recomputing reuses what it took.


@dataclasses.dataclass(frozen=True)
class Primitive:
    multiple_results: ClassVar[bool] = False
    # The parameters that hold sizes, as opposed to axes and strides. Traces that differ in those can share code.
    size_parameters: ClassVar[tuple[str, ...]] = ()

    @property
    def name(self) -> str:
        return snake_case(type(self).__name__)

    @property
    def effect(self) -> Effect:
        return Effect.NONE

    @property
    def device(self) -> Any:
        """Where this runs outside `jit`, if not where its operands are."""
        return None

    @property
    def makes_tangents(self) -> bool:
        """Whether a result may be a tangent, in the sense of `polyad.absence`, although no operand is."""
        return False

    @property
    def depth(self) -> int:
        """How many levels of programs it holds."""
        return 0

    @property
    def weight(self) -> int:
        """How many equations it stands for, with those of the programs that it holds."""
        return 1

    @property
    def handed_on(self) -> slice:
        """The operands that are the first inputs of each program that it holds, and that it has no other use for."""
        return slice(0)

    @property
    def binds(self) -> Symbol | None:
        """A size that this equation defines. The first result is a witness of it."""
        return None

    def __call__(self, *operands: Value) -> Value:
        return context.trace.process(self, operands)[0]

    def bind(self, *operands: Value) -> list[Value]:
        return list(context.trace.process(self, operands))

    def listed(self, result: Any) -> Sequence[Any]:
        """What a rule gave, as one entry per result."""
        return result if self.multiple_results else (result,)

    def infer(self, *operands: Any, **_: Any) -> Any:
        raise NotImplementedError

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        raise NotImplementedError

    def on_numpy(self, *operands: ArrayType) -> Callable[..., Any]:
        """`evaluate` for operands of these types, or a quicker way to the same bits, for those who keep it."""
        return self.evaluate

    def lower(self, *operands: Any, **_: Any) -> Any:
        raise NotImplementedError

    def batch(self, *operands: Any, **_: Any) -> Any:
        """Without a rule, `vmap` loops over the examples."""
        return NotImplemented

    def jvp(self, *operands: Any, **_: Any) -> Any:
        raise TypeError(f"{self.name} has no derivative")

    def transpose(self, *operands: Any, **_: Any) -> None:
        raise TypeError(f"cannot transpose {self.name}: the function is not linear")

    def invert(self, results: Sequence[Value], *operands: Value | None) -> Sequence[Value | None] | None:
        """The operands, given the results and those that are not None, for an inverse that the user gave."""
        return None

    def partial_eval(
        self,
        stage: Callable[[Primitive, Sequence[Value]], list[Value]],
        operands: Sequence[Value],
        unknown: Sequence[bool],
        invariant: Sequence[bool],
    ) -> Sequence[Value]:
        """Run now whatever needs no unknown operand, and `stage` the rest. Only control flow can do any.

        `invariant` says which operands are the same on every trip of a loop around. It is empty if there is none.
        """
        return stage(self, operands)

    def pruned(self, used: Sequence[bool], operands: int) -> tuple[Primitive, list[bool], list[bool]] | None:
        """A cheaper primitive for the used results, with the operands and results that it keeps."""
        return None

    def map_programs(self, change: Callable[[Any], Any]) -> Self:
        """This primitive with each program that it holds changed."""
        return self

    @property
    def parameters(self) -> dict[str, Any]:
        names: Sequence[str] = self.__match_args__
        return {name: getattr(self, name) for name in names}

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return _symbols_in(tuple(self.parameters.values()))

    def with_sizes(self, sizes: Mapping[Symbol, Dim]) -> Self:
        if not sizes or sizes.keys().isdisjoint(self.symbols):
            return self
        return dataclasses.replace(self, **{k: _with_sizes(v, sizes) for k, v in self.parameters.items()})


@functools.cache
def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def _symbols_in(parameter: Any) -> frozenset[Symbol]:
    if isinstance(parameter, tuple):
        return frozenset().union(*map(_symbols_in, parameter))
    return getattr(parameter, "symbols", frozenset())


def _with_sizes(parameter: Any, sizes: Mapping[Symbol, Dim]) -> Any:
    if isinstance(parameter, Polynomial):
        return substitute(parameter, sizes)
    if hasattr(parameter, "with_sizes"):
        return parameter.with_sizes(sizes)
    return tuple(_with_sizes(part, sizes) for part in parameter) if type(parameter) is tuple else parameter
