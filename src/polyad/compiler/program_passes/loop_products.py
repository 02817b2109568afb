"""Taking out of a scan the matrix products that no later trip waits for.

One trip's product is skinny, and spends its time fetching the weights. For all trips at once it is a large one. A
product of slices and weights moves before the loop, and one that is only stacked moves after it. So does one that is
only added up, as the gradient of weights is: its factors are stacked, and the trips become one more axis to sum over.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from polyad.compiler.program_passes.schedule import VIEWS
from polyad.control.call import Call
from polyad.control.higher_order import HigherOrder
from polyad.control.scan import Scan
from polyad.core.dead_code import prune
from polyad.core.primitive import Batched
from polyad.core.program import Equation, Program, Term, Var, symbols_in
from polyad.core.staging import stage_closed
from polyad.core.values import Value
from polyad.diagnostics.lines import call_at
from polyad.primitives.elementwise import Convert, Elementwise, add, convert
from polyad.primitives.gather import Scatter
from polyad.primitives.products import Contract
from polyad.primitives.views import mapped
from polyad.shapes.polynomial import estimate
from polyad.transforms.batch import replay_batched

# Weights of fewer elements stay in the fastest cache, and fewer trips make no large product.
LEAST_WEIGHTS, LEAST_TRIPS = 1024, 8
# The new stacks may be as large as those that the loop has already, or have this many elements in all.
_FREE_ELEMENTS = 1 << 20


def move_loop_products(program: Program) -> Program:
    def moved() -> Program | None:
        equations = tuple(map(_rewritten, program.equations))
        if all(new is old for new, old in zip(equations, program.equations, strict=True)):
            return None
        return prune(Program(program.inputs, equations, program.outputs))

    return (program.depth and program.derived("loop products", moved)) or program


def _rewritten(equation: Equation) -> Equation:
    primitive = equation.primitive
    if not isinstance(primitive, HigherOrder):
        return equation
    if any(move_loop_products(program) is not program for program in primitive.programs):
        equation = equation._replace(primitive=(primitive := primitive.map_programs(move_loop_products)))
    if type(primitive) is not Scan or not has_large_products(primitive.program):
        return equation
    if estimate(primitive.length) < LEAST_TRIPS or (plan := _Plan(primitive)).is_empty:
        return equation
    return equation._replace(primitive=Call(stage_closed(plan.run, [term.type for term in equation.operands])))


def _elements(terms: Iterable[Term]) -> float:
    return sum(estimate(*term.type.shape) for term in terms)


def _is_large(equation: Equation) -> bool:
    arrays = (*equation.operands, *equation.results)
    return type(equation.primitive) is Contract and max(_elements([x]) for x in arrays) >= LEAST_WEIGHTS


def has_large_products(body: Program) -> bool:
    return any(map(_is_large, body.equations))


def _widens(equation: Equation) -> bool:
    """From single to double precision, in which the product can be taken as well."""
    return type(equation.primitive) is Convert and (
        *(x.type.dtype.char for x in (*equation.operands, *equation.results)),
    ) in (("f", "d"), ("F", "D"))


class _Sum(NamedTuple):
    """The addition of a product to the carried value at a `position`."""

    position: int
    before: Term
    product: Equation


class _Plan:
    def __init__(self, scan: Scan) -> None:
        self.scan, self.program = scan, scan.program
        self.constants, self.carried, self.slices = scan.body.inputs(self.program.inputs)
        self.returned, self.emitted = scan.body.outputs(self.program.outputs)
        self.makers: dict[Term, Equation] = {
            var: equation for equation in self.program.equations for var in equation.results
        }
        self.users: dict[Term, list[Equation | None]] = defaultdict(list)
        for user in (*self.program.equations, None):
            for term in user.operands if user else self.program.outputs:
                self.users[term].append(user)
        self._stacked = {*self.slices, *self.emitted}
        self._room = max(_elements(self._stacked), _FREE_ELEMENTS / scan.length if isinstance(scan.length, int) else 0)

        self.sums: dict[Term, _Sum] = {result: sum for k in range(scan.carried) for result, sum in self._sums(k)}
        self.early, self.late = list(self._early()), dict[Term, Equation]()
        for product in filter(self._applies_weights, self.program.equations):
            self.late |= self._only_stacked(product) if product not in self.early else {}
        self.is_empty = not (self.sums or self.early or self.late)

    def _affords(self, terms: Sequence[Term]) -> bool:
        """Whether there is room to stack these, which is then taken."""
        if not self.program.bound_symbols.isdisjoint(symbols_in(terms)):
            return False
        if (needed := _elements({*terms} - self._stacked - {*self.constants})) > self._room:
            return False
        self._room -= needed
        self._stacked.update(terms)
        return True

    def _sums(self, position: int) -> Iterator[tuple[Var, _Sum]]:
        """The additions of products to a carried value that is only added to."""
        total: Term = self.carried[position]
        links = []
        while len(self.users[total]) == 1 and (link := self.users[total][0]):
            is_scatter = isinstance(link.primitive, Scatter) and link.primitive.combine == "add"
            if link.primitive is add and link.operands[0].type.shape == link.operands[1].type.shape:
                links.append((link, total, link.operands[link.operands[0] is total]))
            elif not is_scatter or link.operands[0] is not total:
                return
            total = link.results[0]
        for link, before, term in links if total is self.returned[position] and len(self.users[total]) == 1 else ():
            maker = self._sole_maker(term)
            product = self._sole_maker(maker.operands[0]) if maker and _widens(maker) else maker
            is_skinny = product and _is_large(product) and _elements(product.operands) <= _elements([term])
            if product and is_skinny and self._affords(product.operands):
                yield link.results[0], _Sum(position, before, product)

    def _is_plain(self, equation: Equation) -> bool:
        is_pointwise = isinstance(equation.primitive, Elementwise) or type(equation.primitive) in VIEWS
        return is_pointwise and self.program.bound_symbols.isdisjoint(equation.symbols)

    def _sole_maker(self, term: Term) -> Equation | None:
        return self.makers.get(term) if len(self.users[term]) == 1 else None

    def _applies_weights(self, equation: Equation) -> bool:
        weights = [term for term in equation.operands if term in self.constants]
        if not _is_large(equation) or len(weights) != 1 or any(equation is sum.product for sum in self.sums.values()):
            return False
        return 3 * _elements(weights) >= 2 * _elements([*equation.operands, *equation.results])

    def _early(self) -> Iterator[Equation]:
        known = {*self.constants, *self.slices}
        for equation in self.program.equations:
            if all(term in known or type(term) is not Var for term in equation.operands):
                if self._is_plain(equation):
                    known.update(equation.results)
                elif self._applies_weights(equation) and self._affords(equation.results):
                    known.update(equation.results)
                    yield equation

    def _only_stacked(self, product: Equation) -> dict[Term, Equation]:
        """The product and all that follows from it, if nothing carried does."""
        found, waiting = dict[Term, Equation](), [product]
        while waiting:
            result = (equation := waiting.pop()).results[0]
            users = [user for user in self.users[result] if user]
            if result in self.returned or not all(map(self._is_plain, users)) or result in self.sums:
                return {}
            waiting += users if result not in found else ()
            found[result] = equation
        return found if self._affords(_inputs(found.values())) else {}

    def run(self, *operands: Value) -> list[Value]:
        scan, length = self.scan, self.scan.length
        constants, initial, arrays = scan.body.inputs(operands)
        whole: dict[Term, Batched] = {var: Batched(x, False) for var, x in zip(self.constants, constants, strict=True)}
        whole |= {var: Batched(x, True) for var, x in zip(self.slices, arrays, strict=True)}

        def for_all_trips(equations: Iterable[Equation], outputs: Sequence[Term]) -> list[Value]:
            program = prune(Program(tuple(whole), tuple(equations), tuple(outputs)))  # type: ignore[arg-type]
            return [mapped(length, x) for x in replay_batched(program, length, list(whole.values()))]

        made = [equation.results[0] for equation in self.early]
        ahead = for_all_trips(
            (e for e in self.program.equations if not e.primitive.effect and e.primitive.binds is None), made
        )
        whole |= {var: Batched(x, True) for var, x in zip(made, ahead, strict=True)}

        late = [
            equation for equation in self.program.equations if equation.results and equation.results[0] in self.late
        ]
        factors = [term for _, _, product in self.sums.values() for term in product.operands]
        wanted = [term for term in dict.fromkeys([*self.emitted, *factors, *_inputs(late)]) if type(term) is Var]
        stacked = [term for term in wanted if term not in whole and term not in self.late]
        results = replace(scan, program=self._body(made, stacked)).bind(*operands, *ahead)
        final = results[: len(initial)]
        whole |= {var: Batched(x, True) for var, x in zip(stacked, results[len(initial) :], strict=True)}

        after = iter(for_all_trips(late, [*factors, *self.emitted]))
        for position, _, product in self.sums.values():
            final[position] = call_at(
                product.line, _added, final[position], product.primitive, next(after), next(after)
            )
        return [*final, *after]

    def _body(self, made: Sequence[Var], stacked: Sequence[Term]) -> Program:
        def skipping(term: Term) -> Term:
            return skipping(self.sums[term].before) if term in self.sums else term

        gone = {*made, *self.sums, *self.late}
        kept = (
            e._replace(operands=tuple(map(skipping, e.operands)))
            for e in self.program.equations
            if gone.isdisjoint(e.results)
        )
        return prune(Program((*self.program.inputs, *made), tuple(kept), (*map(skipping, self.returned), *stacked)))


def _added(total: Value, product: Contract, x: Value, y: Value) -> Value:
    trips = max(product.left + product.right, default=0) + 1
    summed = Contract((trips, *product.left), (trips, *product.right), product.result)
    return add(total, summed(convert(x, total.dtype), convert(y, total.dtype)))


def _inputs(equations: Collection[Equation]) -> list[Term]:
    made = {var for equation in equations for var in equation.results}
    return [term for equation in equations for term in equation.operands if term not in made]
